// Chooses among the kernels for a convolution by timing them, at the higher optimisation levels.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "compiler/backend.h"
#include "compiler/cache/disk_cache.h"
#include "compiler/cache/tactic_log.h"

namespace ingot::cpu {

class Tuner {
 public:
  // With no log there will be no file, and nothing is timed.
  Tuner(const CompileOptions& options, bool is_for_this_host, TacticLog* log);

  // Looks at a whole plan, before any of its operations is chosen for.
  void survey(std::span<const Operation> operations);
  // The side of Winograd's square, zero for the direct sum, or none to leave it to the cost model.
  std::optional<int> choose_square(const Operation& operation);

 private:
  std::string choose_tactic(const Operation& problem, const std::vector<int>& squares);
  int quickest_square(const Operation& problem, const std::vector<int>& squares) const;

  const CompileOptions& options_;
  TacticLog* log_;
  bool times_;
  std::optional<DiskCache> timings_;
  int64_t sweep_bytes_ = 0;
  std::map<std::string, std::string> chosen_;  // by problem, in this plan
};

}  // namespace ingot::cpu

// Chooses a tactic for each operation: by timing where this host has the target GPU, and otherwise
// by the tactics' estimates.
#pragma once

#include <map>

#include "backends/cuda/compile/kernel_compiler.h"
#include "backends/cuda/compile/tactic_check.h"
#include "backends/cuda/compile/target.h"
#include "compiler/cache/disk_cache.h"
#include "compiler/cache/tactic_log.h"

namespace ingot::cuda {

class Bench;

class Tuner {
 public:
  Tuner(const BuildTarget& target, const CompileOptions& options, KernelCompiler& compiler,
        TacticLog* log = nullptr);
  ~Tuner();

  std::vector<std::vector<Step>> select(std::span<const Operation> operations);
  // As `check_tactics`.
  std::vector<std::vector<TacticReport>> survey(std::span<const Operation> operations,
                                                const std::string& name_filter);

 private:
  // All the operations that have one key.
  struct Problem {
    Operation operation;  // the first of them
    Tactic reference;
    std::vector<Tactic> candidates;
    std::string cache_key;
    std::string chosen;   // empty until it is settled
    bool is_open = true;  // while the operations within its tactics are being added
  };

  // One launch or library call of a chosen tactic.
  struct Piece {
    Action action;
    std::string label;
    Size flops;
  };

  bool can_time() const;
  const Tactic* recall(const Operation& operation, std::vector<Tactic>& tactics) const;
  void estimate_shares(std::span<const Operation> operations);
  Problem& add(const Operation& operation);
  void prepare(const Tactic& tactic);
  void settle(Problem& problem);
  std::string choose_by_timing(const Problem& problem);
  void settle_all();
  std::vector<TacticReport> try_candidates(const Problem& problem, bool tries_all);

  void expand(const Operation& operation, std::vector<Piece>& pieces);
  void expand(Tactic tactic, const Operation& operation, std::vector<Piece>& pieces);
  std::vector<Step> steps_of(const Tactic& tactic, const Operation& operation);
  std::vector<Step> to_steps(const std::vector<Piece>& pieces, const OriginPtr& origin);
  void report_progress(const char* stage) const;

  const BuildTarget& target_;
  const CompileOptions& options_;
  const TacticContext context_;
  KernelCompiler& compiler_;
  TacticLog* log_;  // may be null
  DiskCache timings_;
  std::unique_ptr<Bench> bench_;          // made when something is first timed
  std::map<std::string, double> shares_;  // of the plan's estimated time, by problem key
  std::map<std::string, Problem> problems_;
  std::vector<Problem*> in_order_;  // each after the problems within its tactics
  size_t settled_count_ = 0;
};

// Names the GPU, its driver and the libraries, as far as timings depend on them.
std::string host_identity(const BuildTarget& target, const CompileOptions& options);

}  // namespace ingot::cuda

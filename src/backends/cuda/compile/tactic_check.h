// For tests and kernel authors: tries every tactic of some operations, as the tuner would.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/backend.h"

namespace ingot::cuda {

struct TacticReport {
  std::string name;
  double estimated_seconds = 0;
  double seconds = 0;  // zero if it was not timed
  // The largest |result - reference| / (|reference| + the reference's root mean square).
  double error = 0;
  std::string failure;          // empty if it compiled, ran and agreed with the reference
  bool is_unsupported = false;  // the failure is a library's refusal, not a fault
};

// For each operation, a report on each tactic whose name contains `name_filter`. Constants keep
// their contents, and other inputs are random. For a target in `options.targets` that this host
// lacks, the tactics are only compiled.
std::vector<std::vector<TacticReport>> check_tactics(std::span<const Operation> operations,
                                                     const CompileOptions& options,
                                                     const std::string& name_filter = "");

bool has_gpu();

}  // namespace ingot::cuda

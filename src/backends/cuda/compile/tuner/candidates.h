// Which tactics an operation has, which of them are worth timing, and when two operations are the
// same problem.
#pragma once

#include "backends/cuda/compile/tactic.h"

namespace ingot::cuda {

// The first is the reference. Raises if there is none.
std::vector<Tactic> all_tactics(const Operation& operation, const TacticContext& context);

// Those to choose from, best estimate first; just one unless `can_time`. INGOT_CUDA_TACTIC=text
// keeps only those whose names contain the text, for an operation that has any.
std::vector<Tactic> shortlist(std::vector<Tactic> tactics, const Operation& operation,
                              const CompileOptions& options, bool can_time);

bool uses_library(const Tactic& tactic);

// Equal for operations that have the same best tactic.
std::string problem_key(const Operation& operation);
// Changes when any of the tactics' kernels or settings does.
std::string fingerprint(const std::vector<Tactic>& tactics);
// Such as "conv float16[1, 64, 56, 56]".
std::string summary(const Operation& operation);

}  // namespace ingot::cuda

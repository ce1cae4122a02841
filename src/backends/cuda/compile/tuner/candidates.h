// Which tactics an operation has, which of them are worth timing, and when two operations are the
// same problem.
#pragma once

#include "backends/cuda/compile/tactic.h"

namespace ingot::cuda {

// The first is the reference. Raises if there is none.
std::vector<Tactic> all_tactics(const Operation& operation, const TacticContext& context);

// Of a model's time, for a problem that gets the optimization level's usual number of candidates.
inline constexpr double kUsualShare = 0.03;

// Those to time: our own by estimate, and then the libraries'. The greater the problem's `share`,
// the more there are. Without `can_time` there is one. INGOT_CUDA_TACTIC=text keeps only those
// whose names contain the text, for an operation that has any.
std::vector<Tactic> shortlist(std::vector<Tactic> tactics, const Operation& operation,
                              const CompileOptions& options, bool can_time,
                              double share = kUsualShare);

bool uses_library(const Tactic& tactic);
// A time that no library call is likely to beat.
double library_floor(const Operation& operation, const Target& target);

// Equal for operations that have the same best tactic.
std::string problem_key(const Operation& operation);
// Changes when any of the tactics' kernels or settings does.
std::string fingerprint(const std::vector<Tactic>& tactics);
// Such as "conv float16[1, 64, 56, 56]".
std::string summary(const Operation& operation);

}  // namespace ingot::cuda

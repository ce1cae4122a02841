// The two families of tensor-core kernels. Each appends its most promising tactics.
#pragma once

#include <algorithm>
#include <vector>

#include "backends/cuda/compile/gemm/problem.h"

namespace ingot::cuda::gemm {

void add_tensor_core_tactics(const Problem& problem, const TacticContext& context,
                             std::vector<Tactic>& tactics);  // of both
void add_wgmma_tactics(Problem problem, const TacticContext& context, std::vector<Tactic>& tactics);
void add_mma_tactics(const Problem& problem, const TacticContext& context,
                     std::vector<Tactic>& tactics);

template <typename Config>
struct Estimate {
  Config config;
  double seconds;
};

// Sorts them, and drops those that the tuner would never reach before their text is generated.
template <typename Config>
void keep_best(std::vector<Estimate<Config>>& estimates, const TacticContext& context) {
  std::stable_sort(estimates.begin(), estimates.end(),
                   [](const auto& a, const auto& b) { return a.seconds < b.seconds; });
  const size_t most = context.options->optimization_level < 5 ? 24 : 48;
  if (estimates.size() > most) estimates.resize(most);
}

}  // namespace ingot::cuda::gemm

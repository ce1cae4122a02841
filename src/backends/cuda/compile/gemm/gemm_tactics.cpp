#include "backends/cuda/compile/gemm/families.h"

namespace ingot::cuda {

void add_gemm_tactics(const Operation& operation, const TacticContext& context,
                      std::vector<Tactic>& tactics) {
  const std::optional<gemm::Problem> problem = gemm::as_problem(operation, context);
  if (!problem) return;
  if (context.target.has_wgmma) gemm::add_wgmma_tactics(*problem, context, tactics);
  gemm::add_mma_tactics(*problem, context, tactics);
}

}  // namespace ingot::cuda

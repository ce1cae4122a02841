#include "backends/cuda/compile/gemm/families.h"
#include "backends/cuda/compile/gemm/norm_fusion.h"

namespace ingot::cuda {

void gemm::add_tensor_core_tactics(const Problem& problem, const TacticContext& context,
                                   std::vector<Tactic>& tactics) {
  if (context.target.has_wgmma) add_wgmma_tactics(problem, context, tactics);
  add_mma_tactics(problem, context, tactics);
}

void add_gemm_tactics(const Operation& operation, const TacticContext& context,
                      std::vector<Tactic>& tactics) {
  if (operation.op == Op::kCustom && operation.get(attr::kName) == gemm::kMatMulWithNorms) {
    gemm::add_matmul_with_norms_tactics(operation, context, tactics);
  } else if (const std::optional<gemm::Problem> problem = gemm::as_problem(operation, context)) {
    gemm::add_tensor_core_tactics(*problem, context, tactics);
  }
}

}  // namespace ingot::cuda

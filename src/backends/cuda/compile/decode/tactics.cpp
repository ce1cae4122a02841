#include "backends/cuda/compile/decode/tactics.h"

#include "backends/cuda/compile/decode/fusions.h"

namespace ingot::cuda::decode {

void add_tactics(const Operation& operation, const TacticContext& context,
                 std::vector<Tactic>& tactics) {
  const Offers offers = {operation, context.target, tactics};
  if (element_count(operation.outputs.back().shape) == 0) return;
  switch (operation.op) {
    case Op::kMatMul:
    case Op::kQuantizedMatMul: return offer_layer(offers);
    case Op::kAttention:
    case Op::kRangedAttention: return offer_one_query(offers);
    case Op::kCustom:
      if (operation.get(attr::kName) == kFusedLayer) offer_layer(offers);
      if (operation.get(attr::kName) == kCachedAttention) offer_cached_attention(offers);
      return;
    default: return;
  }
}

}  // namespace ingot::cuda::decode

#include "backends/cpu/run/fast/attention_operands.h"

#include "backends/cpu/run/fast/panels.h"

namespace ingot::cpu {

bool suits_attention(const Operands& operands) {
  const TensorView& q = operands.input(0);
  const TensorView& k = operands.input(1);
  const TensorView& v = operands.input(2);
  for (const TensorView* tensor : {&q, &k, &v, &operands.output()}) {
    if (tensor->rank != 4 || !widens_to_float(tensor->dtype)) return false;
  }
  const int64_t batch = q.shape[0];
  const int64_t heads = q.shape[1];
  const int64_t groups = k.shape[1];
  if (has_key_ranges(operands)) {
    for (const TensorView* bounds : {&operands.input(3), &operands.input(4)}) {
      if (bounds->dtype != DType::kInt64 || !has_shape(*bounds, {batch, q.shape[2]})) return false;
    }
  } else if (operands.input_count() > 3) {
    const TensorView& mask = operands.input(3);
    if (mask.dtype != DType::kBool && !widens_to_float(mask.dtype)) return false;
    if (!has_shape(mask, {batch, heads, q.shape[2], k.shape[2]})) return false;
  }
  return (heads == 0 || (groups > 0 && heads % groups == 0)) &&
         has_shape(k, {batch, groups, v.shape[2], q.shape[3]}) &&
         has_shape(v, {batch, groups, k.shape[2], v.shape[3]}) &&
         has_shape(operands.output(), {batch, heads, q.shape[2], v.shape[3]});
}

}  // namespace ingot::cpu

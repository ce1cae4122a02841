// (n * weight + bias) W = n (weight * W) + bias W. A norm that is left bare can then disappear into
// the products on either side of it.
#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;

// A constant, or views of one, that nothing else reads: folding into it makes no second copy.
bool is_private_weight(const Uses& uses, Value value) {
  while (is_view(value.op()) && uses.count(value) == 1) value = operand(value);
  return value.op() == Op::kConstant && uses.count(value) == 1;
}

bool is_bare_norm(Value value) {
  return value.op() == Op::kNorm && literal_value(operand(value, 1)) == 1 &&
         literal_value(operand(value, 2)) == 0;
}

// Where the other readers are residual additions, whose epilogues can apply the weight and bias.
Value split_off_affine(Rewriter& b, const Node& node) {
  if (node.op != Op::kNorm || is_bare_norm(node.result()) || !b.is_constant(node.inputs[1]) ||
      !b.is_constant(node.inputs[2])) {
    return {};
  }
  const Uses& uses = b.original_uses();
  const Value result = b.original().result();
  int layers = 0;
  for (const Use& use : uses.of(result)) {
    const Node& user = *use.node;
    const bool is_layer = user.op == Op::kMatMul && use.operand == 0 &&
                          user.inputs[1].rank() == 2 && is_private_weight(uses, user.inputs[1]);
    const bool is_sum = user.op == Op::kMap && is(user.result(), kAdd);
    if (!is_layer && !is_sum) return {};
    layers += is_layer ? 1 : 0;
  }
  if (layers == 0 || uses.is_root(result)) return {};

  const Value bare =
      b.norm(node.inputs[0], {}, {}, node.get(attr::kEpsilon), node.get(attr::kCentered));
  const Value scaled = b.apply(kMul, {bare, b.cast(node.inputs[1], bare.dtype())});
  if (literal_value(node.inputs[2]) == 0) return scaled;
  return b.apply(kAdd, {scaled, b.cast(node.inputs[2], bare.dtype())});
}

// The constant along the last axis, in float32, if `value` is `fn` of something and such a
// constant.
Value channel_constant(Rewriter& b, Value value, ScalarFn fn) {
  if (!is(value, fn) || !is_constant_operand(b, operand(value, 1)) ||
      !varies_only_along(operand(value, 1), value.rank() - 1)) {
    return {};
  }
  const Value vector =
      b.reshape(compact(b, operand(value, 1)), {1, compact_shape(operand(value, 1)).back()});
  return b.broadcast(b.cast(vector, DType::kFloat32), {1, value.size(-1)});
}

Value affine_into_weights(Rewriter& b, const Node& node) {
  if (node.op != Op::kMatMul || node.inputs[1].rank() != 2 ||
      node.result().dtype() == DType::kFloat64 ||
      !is_private_weight(b.original_uses(), b.original().inputs[1])) {
    return {};
  }
  const Value bias = channel_constant(b, node.inputs[0], kAdd);
  const Value scaled = bias ? operand(node.inputs[0]) : node.inputs[0];
  const Value scale = channel_constant(b, scaled, kMul);
  if (!scale || !is_bare_norm(operand(scaled))) return {};

  const DType dtype = node.result().dtype();
  const Value weight = b.cast(node.inputs[1], DType::kFloat32);
  const Value product = b.matmul(operand(scaled), b.cast(b.apply(kMul, {weight, scale}), dtype));
  if (!bias) return product;
  return b.apply(kAdd, {product, b.cast(b.matmul(bias, weight), dtype)});
}

}  // namespace

Rewrites fold_norm_affine() {
  return {{"split off a norm's affine", split_off_affine},
          {"affine into weights", affine_into_weights}};
}

}  // namespace ingot

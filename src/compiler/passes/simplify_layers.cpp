// Has convolutions and matrix products do what the nodes around them did.
#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

Value pad_into_conv(Rewriter& b, const Node& node) {
  if (node.op != Op::kConv) return {};
  // A convolution along one axis has a height of one.
  const Value input = node.inputs[0];
  const bool has_unit_height = input.op() == Op::kReshape && operand(input).rank() == 3 &&
                               input.rank() == 4 && input.size(2) == 1 &&
                               input.size(1) == operand(input).size(1) &&
                               input.size(3) == operand(input).size(2);
  const Value padded = has_unit_height ? operand(input) : input;
  if (padded.op() != Op::kPad || padded.node->get(attr::kFill) != 0) return {};

  Value x = operand(padded);
  Sizes before = padded.node->get(attr::kBefore);
  if (!is_static(before) || x.size(0) != padded.size(0) || x.size(1) != padded.size(1)) return {};
  if (has_unit_height) {
    x = b.unsqueeze(x, 2);
    before.insert(before.begin() + 2, 0);
  }
  Ints padding = node.get(attr::kPadBefore);
  for (int i = 0; i < padding.size(); ++i) padding[i] += before[i + 2].value();
  Node conv = node;
  conv.inputs[0] = x;
  conv.attributes.set(attr::kPadBefore, std::move(padding));
  return b.add(std::move(conv)).result();
}

// Rows that were flattened only for the product, and its bias, keep their axes.
Value unflatten_matmul(Rewriter& b, const Node& node) {
  if (node.op != Op::kReshape || b.use_count(node.inputs[0]) != 1) return {};
  Value product = node.inputs[0];
  Value bias;
  if (is(product, ScalarFn::kAdd)) {
    const int side = operand(product, 0).op() == Op::kMatMul ? 0 : 1;
    bias = operand(product, 1 - side);
    product = operand(product, side);
    if (b.use_count(product) != 1 || !varies_only_along(bias, bias.rank() - 1)) return {};
  }
  if (product.op() != Op::kMatMul || !product.node->program.empty() ||
      operand(product, 0).op() != Op::kReshape || operand(product, 1).rank() != 2) {
    return {};
  }
  const Shape& shape = node.results[0].shape;
  if (shape.size() < 2 || shape.back() != product.size(-1)) return {};
  const Value rows = operand(product, 0);
  Shape unflattened = shape;
  unflattened.back() = rows.size(-1);
  if (shape.size() <= rows.rank() && unflattened != operand(rows).shape()) return {};
  const Value result = b.matmul(b.reshape(operand(rows), unflattened), operand(product, 1));
  return bias ? b.apply(ScalarFn::kAdd, {result, as_vector(b, bias, bias.rank() - 1)}) : result;
}

// A weight that is the same for the whole batch is one matrix.
Value unbatch_weight(Rewriter& b, const Node& node) {
  if (node.op != Op::kMatMul || node.inputs[1].rank() == 2) return {};
  const Value weight = node.inputs[1];
  const Shape distinct = compact_shape(weight);
  const Shape matrix(distinct.end() - 2, distinct.end());
  if (element_count(distinct) != element_count(matrix)) return {};
  if (distinct == weight.shape() && !b.is_constant(weight)) return {};
  std::vector<Value> inputs = node.inputs;
  inputs[1] =
      b.broadcast(b.reshape(compact(b, weight), matrix), {weight.size(-2), weight.size(-1)});
  return b.clone(node, std::move(inputs));
}

}  // namespace

Rewrites simplify_layers() {
  return {{"pad into convolution", pad_into_conv},
          {"unflatten matrix product", unflatten_matmul},
          {"unbatch weight", unbatch_weight}};
}

}  // namespace ingot

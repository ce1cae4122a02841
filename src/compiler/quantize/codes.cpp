#include "compiler/quantize/codes.h"

#include <algorithm>

#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;

constexpr int64_t kLongestSum = 1 << 16;  // of 255 * 128 at most

// What the last window reaches beyond the input, along a spatial axis.
Size padding_after(const Node& conv, int axis) {
  const Size reach = (conv.inputs[1].size(1 + axis) - 1) * conv.get(attr::kDilations)[axis] + 1;
  const Size last_start = (conv.result().size(2 + axis) - 1) * conv.get(attr::kStrides)[axis];
  return max(last_start + reach - conv.get(attr::kPadBefore)[axis] - conv.inputs[0].size(2 + axis),
             0);
}

Value padded(Builder& b, const Node& conv, Value codes, double zero) {
  Sizes before = {0, 0};
  Sizes after = {0, 0};
  for (int axis = 0; axis < codes.rank() - 2; ++axis) {
    before.emplace_back(conv.get(attr::kPadBefore)[axis]);
    after.push_back(padding_after(conv, axis));
  }
  return b.pad(codes, before, after, zero);
}

}  // namespace

Value saturate(Builder& b, Value value, double least, double most, DType dtype) {
  value = b.apply(kMax, {value, b.scalar(least, value.dtype())});
  return b.cast(b.apply(kMin, {value, b.scalar(most, value.dtype())}), dtype);
}

Value dequantize(Builder& b, Value codes, Value step, Value zero) {
  Value value = b.cast(codes, DType::kFloat32);
  if (zero) value = b.apply(kSub, {value, zero});
  return b.apply(kMul, {value, step});
}

bool passes_codes(const Node& node) {
  return is_view(node.op) || node.op == Op::kConcat ||
         (node.op == Op::kPool && node.get(attr::kReduction) == Reduction::kMax);
}

Value on_codes(Builder& b, const Node& node, std::vector<Value> codes) {
  const TensorType type = {codes[0].dtype(), node.results[0].shape};
  return b.add(Node{node.op, std::move(codes), {type}, node.attributes, {}, {}, node.origin})
      .result();
}

bool suits_integers(const Node& node) {
  const bool is_linear = node.op == Op::kMatMul && node.inputs[1].rank() == 2;
  const bool is_dense_conv = node.op == Op::kConv && node.get(attr::kGroups) == 1;
  if ((!is_linear && !is_dense_conv) || node.results[0].dtype != DType::kFloat32) return false;
  const Shape& weight = node.inputs[1].shape();
  if (!is_static(weight) || element_count(weight) == 0) return false;
  return element_count(weight).value() / weight[0].value() <= kLongestSum;
}

bool reads_padding(const Node& layer) {
  for (int axis = 0; layer.op == Op::kConv && axis < layer.result().rank() - 2; ++axis) {
    const bool is_pointwise = layer.inputs[1].size(1 + axis) == 1 &&
                              layer.get(attr::kStrides)[axis] == 1 &&
                              layer.result().size(2 + axis) == layer.inputs[0].size(2 + axis);
    if (layer.get(attr::kPadBefore)[axis] != 0) return true;
    if (!is_pointwise && padding_after(layer, axis) != 0) return true;
  }
  return false;
}

int channel_axis(const Node& layer) {
  return layer.op == Op::kConv ? 1 : layer.result().rank() - 1;
}

bool has_integer_products(const Program& program) {
  for (const Method& method : program.methods) {
    for (const Graph& graph : method.variants) {
      const auto is_integer = [](const NodePtr& node) { return is_integer_product(*node); };
      if (std::any_of(graph.nodes.begin(), graph.nodes.end(), is_integer)) return true;
    }
  }
  return false;
}

Value integer_layer(Builder& b, const Node& layer, Value codes, double zero, Value weight,
                    Value scales, Value shifts) {
  Attributes attributes = layer.attributes;
  if (zero != 0 && reads_padding(layer)) {
    codes = padded(b, layer, codes, zero);
    attributes.set(attr::kPadBefore, Ints(codes.rank() - 2, 0));
  }
  const Shape& shape = layer.results[0].shape;
  const Value sums =
      b.add(layer.op, {codes, weight}, {DType::kInt32, shape}, std::move(attributes));
  const Value scaled = b.apply(
      kMul, {b.cast(sums, DType::kFloat32), spread_along(b, scales, channel_axis(layer), shape)});
  if (!shifts) return scaled;
  return b.apply(kAdd, {scaled, spread_along(b, shifts, channel_axis(layer), shape)});
}

}  // namespace ingot

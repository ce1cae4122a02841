#include "backends/cuda/compile/layout_rules.h"

#include <algorithm>

#include "backends/cuda/compile/decode/fusions.h"
#include "backends/cuda/compile/gemm/norm_fusion.h"
#include "backends/cuda/compile/plain/fused_layers.h"
#include "backends/cuda/compile/plain/norm_codes.h"
#include "compiler/ir/builder.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kVectorBytes = 16;
// An image with fewer channels is repacked by its convolution's tactic, from whatever layout.
constexpr int64_t kFewChannels = 8;

// Aligned for 16-byte accesses, if a dense tensor would be.
LayoutRule packed(const TensorType& type, Ints order, Packing packing) {
  const int64_t lanes = kVectorBytes / size_of(type.dtype);
  const bool can_align = is_multiple_of(type.shape[order.back()], lanes);
  return {std::move(order), packing, can_align ? lanes : 1};
}

LayoutRule last_axis_packed(const TensorType& type, Packing packing) {
  return packed(type, identity_order(static_cast<int>(type.shape.size())), packing);
}

LayoutRules conv_rules(const Node& node) {
  const Value x = node.inputs[0];
  const LayoutRule preferred = {channels_last(x.rank())};
  const LayoutRule image = known_less(x.size(1), kFewChannels)
                               ? preferred
                               : packed(x.type(), preferred.order, Packing::kRows);
  return {{image, last_axis_packed(node.inputs[1].type(), Packing::kDense)}, {preferred}};
}

LayoutRules matmul_rules(const Node& node) {
  const bool is_batched = node.inputs[1].rank() > 2;
  return {{last_axis_packed(node.inputs[0].type(), is_batched ? Packing::kInner : Packing::kRows),
           last_axis_packed(node.inputs[1].type(), Packing::kInner)},
          {{identity_order(node.result().rank())}}};
}

LayoutRules matmul_with_norms_rules(const Node& node) {
  LayoutRules rules = matmul_rules(node);
  const LayoutRule moments = {identity_order(3), Packing::kDense};
  if (node.get(gemm::kNormalized) != gemm::kNothing) rules.inputs.push_back(moments);
  if (node.results.size() > 1)
    rules.outputs = {last_axis_packed(node.results[0], Packing::kRows), moments};
  return rules;
}

// The first `count` inputs and the results have their last axes contiguous.
LayoutRules row_rules(const Node& node, int count) {
  LayoutRules rules;
  for (const TensorType& result : node.results)
    rules.outputs.push_back(last_axis_packed(result, Packing::kInner));
  for (int i = 0; i < count; ++i) {
    rules.inputs.push_back(last_axis_packed(node.inputs[i].type(), Packing::kInner));
  }
  return rules;
}

LayoutRules cache_rules(const Node& node) {
  LayoutRules rules;
  for (const TensorType& type : node.results)
    rules.outputs.push_back(last_axis_packed(type, Packing::kInner));
  return rules;
}

}  // namespace

Ints channels_last(int rank) {
  Ints order = identity_order(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

LayoutRules layout_rules_of(const Node& node) {
  if (node.get(attr::kName) == gemm::kMatMulWithNorms) return matmul_with_norms_rules(node);
  if (node.get(attr::kName) == kNormWithCodes) return row_rules(node, 1);
  switch (node.op) {
    case Op::kConv: return conv_rules(node);
    case Op::kCustom:
      if (node.get(attr::kName) == decode::kFusedLayer) return matmul_rules(node);
      if (node.get(attr::kName) == decode::kCachedAttention) return cache_rules(node);
      if (node.get(attr::kName) == kExpandDepthwise) return conv_rules(node);
      if (node.get(attr::kName) != kSqueezeExcite) return {};
      [[fallthrough]];
    case Op::kPool: {
      const LayoutRule preferred = {channels_last(node.inputs[0].rank())};
      return {{preferred}, {preferred}};
    }
    case Op::kQuantizedMatMul:
    case Op::kMatMul: return matmul_rules(node);
    case Op::kSoftmax:
    case Op::kNorm: return node.inputs[0].rank() > 0 ? row_rules(node, 1) : LayoutRules{};
    case Op::kRangedAttention:
    case Op::kAttention: return row_rules(node, 3);
    default: return {};
  }
}

}  // namespace ingot::cuda

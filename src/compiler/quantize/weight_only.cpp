#include "compiler/quantize/weight_only.h"

#include <algorithm>
#include <cmath>

#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;

constexpr int kSmallestGroup = 32;
constexpr int kInt8Group = 128;
constexpr int64_t kFewestRows = 16;  // fewer make a gate or a router, which is small and sensitive
constexpr int64_t kSmallestTable = 1 << 20;  // elements, of one that no product shares

Value before_casts(Value value) {
  while (is_float_cast(value)) value = operand(value);
  return value;
}

bool is_roundable(Value weight) {
  return weight.rank() == 2 && compute_type(weight.dtype()) == DType::kFloat32 &&
         is_static(weight.shape()) && weight.size(0).value() >= kFewestRows &&
         weight.size(1) != 0 && weight.size(1).value() % kSmallestGroup == 0;
}

bool is_product(const Node& node) {
  return node.op == Op::kMatMul && is_roundable(node.inputs[1]);
}

bool is_lookup(const Node& node) {
  return node.op == Op::kGather && node.inputs.size() == 2 && is_roundable(node.inputs[0]);
}

// Other tables, such as of rotary angles, are not weights.
bool is_large_embedding(const Node& lookup) {
  return lookup.origin != nullptr && lookup.origin->op.starts_with("aten.embedding.") &&
         element_count(lookup.inputs[0].shape()).value() >= kSmallestTable;
}

// The weight of the norm that `x` comes from, which says how large each of its channels is.
Value channel_gains(Value x) {
  const Size channels = x.size(-1);
  while ((is_float_cast(x) || is_view(x.op())) && x.op() != Op::kPermute) x = operand(x);
  return x.op() == Op::kNorm && x.size(-1) == channels ? before_casts(operand(x, 1)) : Value{};
}

// An error in a weight counts by the square of what multiplies it. No column counts for nothing.
std::vector<float> importance_of(const Constant& gains) {
  std::vector<float> importance = read_all(gains);
  float mean = 0;
  for (const float gain : importance) mean += gain * gain / static_cast<float>(importance.size());
  if (!std::isnormal(mean)) return {};
  for (float& gain : importance) gain = 0.1F + gain * gain / mean;
  return importance;
}

Value looked_up(Builder& b, const Node& lookup, const GroupedWeight& table) {
  const Value index = lookup.inputs[1];
  const int group_axis = index.rank();
  const auto rows_of = [&](const ConstantPtr& constant) {
    const Value rows = b.gather(b.constant(constant), {index}, lookup.get(attr::kWrapNegative));
    Shape shape = index.shape();
    const int64_t groups = table.scales->shape[1];
    shape.insert(shape.end(), {groups, rows.size(group_axis).value() / groups, 1});
    return b.reshape(rows, std::move(shape));
  };
  Value codes = rows_of(table.codes);
  if (table.bits == 4) {
    constexpr uint8_t kShifts[] = {0, 4};
    codes = b.apply(kShiftRight, {codes, b.constant(copy_constant(DType::kUInt8, {2}, kShifts))});
    codes = b.apply(kAnd, {codes, b.integer(15, DType::kUInt8)});
  }
  const auto widened = [&](Value x) {
    return b.cast(b.broadcast(x, codes.shape()), DType::kFloat32);
  };
  Value values = b.apply(kMul, {widened(codes), widened(rows_of(table.scales))});
  values = b.apply(kAdd, {values, widened(rows_of(table.offsets))});
  return b.reshape(b.cast(values, lookup.results[0].dtype), lookup.results[0].shape);
}

void collect_products(const Graph& graph, std::vector<const Node*>& products) {
  for (const NodePtr& node : graph.nodes) {
    for (const auto& body : node->bodies) collect_products(*body, products);
    if (is_product(*node)) products.push_back(node.get());
  }
}

}  // namespace

void WeightQuantizer::apply(Program& program, const NodePrecisions& precisions) {
  round_products(program, precisions);
  const std::vector<Rewrite> rewrites = {{"quantize weights", [&](Rewriter& b, const Node& node) {
                                            return replace(b, node, precisions);
                                          }}};
  for (Method& method : program.methods) {
    for (Graph& graph : method.variants) graph = rewrite(graph, rewrites);
  }
}

void WeightQuantizer::round_products(const Program& program, const NodePrecisions& precisions) {
  std::vector<const Node*> products;
  for (const Method& method : program.methods) {
    for (const Graph& graph : method.variants) collect_products(graph, products);
  }
  product_formats_.clear();
  for (size_t done = 0; done < products.size(); ++done) {
    options_->progress("quantizing weights", done, products.size());
    const Node& product = *products[done];
    const Value weight = weights_.identify(before_casts(product.inputs[1]));
    if (!weight || weights_.identify(product.inputs[0])) continue;
    const WeightFormat format = product_formats_[weight] = precisions.weight_format(product);
    if (format != WeightFormat::kAsComputed) {
      rounded({weight, format}, channel_gains(product.inputs[0]));
    }
  }
}

const std::optional<GroupedWeight>& WeightQuantizer::rounded(const Request& request, Value gains) {
  if (const auto found = rounded_.find(request); found != rounded_.end()) return found->second;
  const ConstantPtr weight = compute(request.first, *options_);
  const int bits = request.second == WeightFormat::kInt4 ? 4 : 8;
  int group_size = bits == 4 ? options_->weight_group_size : kInt8Group;
  while (weight->shape[1] % group_size != 0) group_size -= kSmallestGroup;
  std::vector<float> importance;
  if (bits == 4 && gains && weights_.identify(gains)) {
    importance = importance_of(*compute(gains, *options_));
  }
  return rounded_[request] =
             round_in_groups(*weight, bits, group_size, importance, options_->threads);
}

Value WeightQuantizer::replace(Rewriter& b, const Node& node, const NodePrecisions& precisions) {
  if ((!is_product(node) && !is_lookup(node)) || b.is_constant(node.result())) return {};
  const Value weight = weights_.identify(before_casts(node.inputs[is_product(node) ? 1 : 0]));
  if (!weight) return {};
  WeightFormat format = precisions.weight_format(node);
  if (is_lookup(node) && !precisions.pinned(node)) {
    const auto tied = product_formats_.find(weight);
    if (tied == product_formats_.end() && !is_large_embedding(node)) return {};
    if (tied != product_formats_.end()) format = tied->second;
  }
  if (format == WeightFormat::kAsComputed) return {};

  const std::optional<GroupedWeight>& codes = rounded({weight, format});
  if (!codes) return {};
  if (is_lookup(node)) return looked_up(b, node, *codes);
  return b.quantized_matmul(node.inputs[0], b.constant(codes->codes), b.constant(codes->scales),
                            b.constant(codes->offsets), codes->bits);
}

}  // namespace ingot

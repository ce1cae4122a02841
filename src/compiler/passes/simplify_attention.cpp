// Leaves attention with as little to read as possible.
#include <cmath>
#include <cstring>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

constexpr double kHidingValue = -1e4;  // added to a score, this leaves it no weight

Value mask_of(const Node& node) {
  return node.op == Op::kAttention && node.program.empty() && node.inputs.size() == 4
             ? node.inputs[3]
             : Value{};
}

Value without_mask(Builder& b, const Node& node, bool is_causal) {
  return b.attention(node.inputs[0], node.inputs[1], node.inputs[2], {}, node.get(attr::kScale),
                     is_causal || node.get(attr::kCausal));
}

bool leaves_alone(double element, DType dtype) {
  return element == (dtype == DType::kBool ? 1 : 0);
}

const Constant* constant_behind(Value value) {
  if (value.op() == Op::kReshape) value = operand(value);
  return value.op() == Op::kConstant ? value.node->get(attr::kValue).get() : nullptr;
}

Value idle_mask(Rewriter& b, const Node& node) {
  const Value mask = mask_of(node);
  if (!mask) return {};
  std::optional<double> element = literal_value(mask);
  const Constant* constant = constant_behind(compact(b, mask));
  if (constant != nullptr && is_uniform(*constant)) element = constant->element(0);
  return element && leaves_alone(*element, mask.dtype()) ? without_mask(b, node, false) : Value{};
}

bool is_causal_table(const Constant& table, int64_t queries, int64_t keys) {
  for (int64_t index = 0; index < table.element_count(); ++index) {
    const double element = table.element(index);
    const bool is_hidden = table.dtype == DType::kBool ? element == 0 : element <= kHidingValue;
    const bool is_ahead = index % keys > index / keys % queries;
    if (is_ahead ? !is_hidden : !leaves_alone(element, table.dtype)) return false;
  }
  return true;
}

// Whether `mask` is "key <= query", whatever the sizes.
bool is_causal_comparison(Value mask) {
  const bool is_reshaped = mask.op() == Op::kReshape;
  const Value comparison = is_reshaped ? operand(mask) : mask;
  if (!is(comparison, ScalarFn::kLessEqual)) return false;
  const std::optional<Ramp> key = as_ramp(operand(comparison, 0));
  const std::optional<Ramp> query = as_ramp(operand(comparison, 1));
  return key && query && query->axis >= 0 && key->axis > query->axis && key->step == 1 &&
         query->step == 1 && key->start == query->start && key->count == mask.size(3) &&
         query->count == mask.size(2) && element_count(mask.shape()) == key->count * query->count;
}

Value causal_mask(Rewriter& b, const Node& node) {
  const Value mask = mask_of(node);
  if (!mask) return {};
  const Value distinct = compact(b, mask);
  if (distinct.size(2) != mask.size(2) || distinct.size(3) != mask.size(3)) return {};
  const Constant* table = constant_behind(distinct);
  const bool is_causal = table != nullptr
                             ? is_causal_table(*table, mask.size(2).value(), mask.size(3).value())
                             : is_causal_comparison(distinct);
  return is_causal ? without_mask(b, node, true) : Value{};
}

bool repeats_along(const Constant& table, const Ints& shape, int axis) {
  size_t entry = size_of(table.dtype);
  for (int inner = axis + 1; inner < shape.size(); ++inner) entry *= shape[inner];
  const size_t run = entry * shape[axis];
  for (size_t start = 0; start < table.byte_count(); start += run) {
    const std::byte* first = table.data() + start;
    if (std::memcmp(first, first + entry, run - entry) != 0) return false;
  }
  return true;
}

Value repeating_mask(Rewriter& b, const Node& node) {
  const Value mask = mask_of(node);
  if (!mask) return {};
  const Value whole = compact(b, mask);
  const Constant* table = constant_behind(whole);
  if (table == nullptr) return {};
  const Ints shape = hints(whole.shape());
  Value distinct = whole;
  for (int axis = 0; axis < 3; ++axis) {
    if (shape[axis] > 1 && repeats_along(*table, shape, axis)) {
      distinct = b.slice(distinct, axis, 0, 1);
    }
  }
  if (distinct == whole) return {};
  return b.clone(
      node, {node.inputs[0], node.inputs[1], node.inputs[2], b.broadcast(distinct, mask.shape())});
}

// [B, G, S, D], if `heads` is that with each head repeated.
Value groups_behind(Builder& b, Value heads) {
  if (heads.op() == Op::kBroadcast && operand(heads).size(1) == 1) {
    return b.broadcast(operand(heads), {heads.size(0), 1, heads.size(2), heads.size(3)});
  }
  if (heads.op() != Op::kReshape || operand(heads).op() != Op::kBroadcast) return {};
  const Value repeated = operand(heads);
  if (repeated.rank() != 5) return {};
  const Shape groups = {heads.size(0), repeated.size(1), 1, heads.size(2), heads.size(3)};
  return operand(repeated).shape() == groups && repeated.size(1) * repeated.size(2) == heads.size(1)
             ? b.squeeze(operand(repeated), 2)
             : Value{};
}

Value repeated_heads(Rewriter& b, const Node& node) {
  if (node.op != Op::kAttention || node.inputs[1].size(1) == 1) return {};
  std::vector<Value> inputs = node.inputs;
  inputs[1] = groups_behind(b, inputs[1]);
  inputs[2] = groups_behind(b, inputs[2]);
  if (!inputs[1] || !inputs[2] || inputs[1].size(1) != inputs[2].size(1)) return {};
  return b.clone(node, std::move(inputs));
}

// `x` without a positive factor that only it is given, which goes into `scale`.
Value unscaled(Rewriter& b, Value x, double& scale) {
  if (b.use_count(x) != 1) return x;
  if (x.op() == Op::kReshape || x.op() == Op::kPermute) {
    const Value before = unscaled(b, operand(x), scale);
    return before == operand(x) ? x : reapply(b, *x.node, before);
  }
  const std::optional<WithLiteral> multiple = as_multiple(x);
  if (!multiple || multiple->number <= 0 || !std::isfinite(multiple->number)) return x;
  scale *= multiple->number;
  return multiple->other;
}

Value scaled_operands(Rewriter& b, const Node& node) {
  if (node.op != Op::kAttention) return {};
  Node attention = node;
  double scale = node.get(attr::kScale);
  for (const int i : {0, 1}) attention.inputs[i] = unscaled(b, node.inputs[i], scale);
  attention.attributes.set(attr::kScale, scale);
  return attention.inputs != node.inputs ? b.add(std::move(attention)).result() : Value{};
}

}  // namespace

Rewrites simplify_attention() {
  return {{"idle mask", idle_mask},
          {"causal mask", causal_mask},
          {"repeating mask", repeating_mask},
          {"repeated heads", repeated_heads},
          {"scaled operands", scaled_operands}};
}

}  // namespace ingot

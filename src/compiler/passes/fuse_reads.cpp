// Maps that did not become epilogues take over the steps that prepare their operands.
#include <algorithm>

#include "compiler/lower/strides.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/program_composer.h"

namespace ingot {
namespace {

constexpr int kMaxRepeatedInstrs = 6;  // what is worth computing again for each broadcast element

bool is_cheap(const ScalarInstr& instr) {
  using enum ScalarFn;
  const bool is_comparison_or_bits = instr.fn >= kMin && instr.fn <= kRound;
  return instr.fn <= kMul || is_comparison_or_bits || instr.fn == kRelu;
}

bool is_cheap_private_map(const Rewriter& b, Value value) {
  const std::vector<ScalarInstr>& instrs = value.node->program.instrs;
  return value.op() == Op::kMap && b.use_count(value) == 1 && !value.node->inputs.empty() &&
         instrs.size() <= kMaxRepeatedInstrs && std::all_of(instrs.begin(), instrs.end(), is_cheap);
}

// `map` with `replacement`, whose shape splits the map's axes, for the operand `replaced`.
Value in_split_shape(Builder& b, const Node& map, Value replaced, Value replacement) {
  const Shape& shape = replacement.shape();
  Node split = map;
  split.results[0].shape = shape;
  for (Value& x : split.inputs) x = x == replaced ? replacement : b.reshape(x, shape);
  std::vector<Value> inlined;
  if (replacement.op() == Op::kMap) inlined.push_back(replacement);
  const ProgramComposer composed(split, inlined);
  return composed.fits() ? b.reshape(composed.add_map(b, split.results[0]), map.results[0].shape)
                         : Value{};
}

// A reshape that merges axes which a view has just pulled apart would be a copy.
bool merges_by_copying(Value value) {
  if (value.op() != Op::kReshape) return false;
  const Node& view = *operand(value).node;
  if (view.op != Op::kPermute && view.op != Op::kBroadcast) return false;
  const Value source = view.inputs[0];
  const std::optional<TensorRef> viewed =
      apply_view(view, temporary(source.dtype(), source.shape()));
  if (!viewed || apply_view(*value.node, *viewed)) return false;
  // Undoing it must only split axes, which any strides allow. With these, nothing can be merged.
  TensorRef scattered = temporary(value.dtype(), value.shape());
  for (int axis = 0; axis < value.rank(); ++axis) scattered.strides[axis] = 1;
  return scattered.reshaped(viewed->shape).has_value();
}

Value read_before_reshape(Rewriter& b, const Node& node) {
  if (node.op != Op::kMap) return {};
  for (const Value x : node.inputs) {
    if (b.use_count(x) == 1 && merges_by_copying(x)) return in_split_shape(b, node, x, operand(x));
  }
  return {};
}

// Two equal parts that would each need a step to put them in place, as in a rotary embedding.
bool joins_two_halves(const Rewriter& b, Value value) {
  if (value.op() != Op::kConcat || value.node->inputs.size() != 2 || value.rank() == kMaxRank) {
    return false;
  }
  const auto needs_a_step = [&](Value part) {
    return part.op() == Op::kSlice || is_cheap_private_map(b, part);
  };
  return operand(value, 0).shape() == operand(value, 1).shape() &&
         needs_a_step(operand(value, 0)) && needs_a_step(operand(value, 1));
}

// Chooses between the halves by a new axis of size two.
Value read_halves(Rewriter& b, const Node& node) {
  if (node.op != Op::kMap) return {};
  for (const Value x : node.inputs) {
    if (b.use_count(x) != 1 || !joins_two_halves(b, x)) continue;
    const int axis = x.node->get(attr::kAxis);
    const Value first = b.unsqueeze(operand(x, 0), axis);
    const Value second = b.unsqueeze(operand(x, 1), axis);
    Shape shape = first.shape();
    shape[axis] = 2;
    constexpr uint8_t kIsFirst[] = {1, 0};
    const Value is_first = b.constant(copy_constant(DType::kBool, {2}, kIsFirst));
    const Value chosen =
        b.apply(ScalarFn::kSelect, {spread_along(b, is_first, axis, shape), first, second});
    return in_split_shape(b, node, x, chosen);
  }
  return {};
}

bool only_changes_unit_axes(Value value) {
  if (value.op() != Op::kReshape) return false;
  Shape before = operand(value).shape();
  Shape after = value.shape();
  std::erase(before, 1);
  std::erase(after, 1);
  return before == after;
}

// A cheap map that is broadcast, as a map of its broadcast operands.
Value spread_map(Rewriter& b, Value value) {
  if (value.op() != Op::kBroadcast || b.use_count(value) != 1) return {};
  const Value repeated = operand(value);
  const bool is_reshaped = only_changes_unit_axes(repeated) && b.use_count(repeated) == 1;
  const Node& map = *(is_reshaped ? operand(repeated) : repeated).node;
  if (!is_cheap_private_map(b, map.result())) return {};
  std::vector<Value> operands = map.inputs;
  for (Value& x : operands) x = b.broadcast(b.reshape(x, repeated.shape()), value.shape());
  return b.map(map.program, std::move(operands));
}

Value fuse_broadcast(Rewriter& b, const Node& node) {
  if (node.op != Op::kMap) return {};
  Node map = node;
  std::vector<Value> spread;
  for (Value& input : map.inputs) {
    if (const Value replacement = spread_map(b, input)) input = spread.emplace_back(replacement);
  }
  if (spread.empty()) return {};
  const ProgramComposer composed(map, spread);
  return composed.fits() ? composed.add_map(b, node.results[0]) : Value{};
}

}  // namespace

Rewrites fuse_copies() {
  return {{"read before a reshape", read_before_reshape}, {"read halves", read_halves}};
}

Rewrites fuse_through_broadcasts() {
  return {{"fuse through broadcast", fuse_broadcast}};
}

}  // namespace ingot

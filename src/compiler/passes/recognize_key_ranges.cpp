// Attention over a cache, whose mask only compares each key's position with bounds, needs to read
// no key outside them.
#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;

constexpr int kKeyAxis = 3;

// Each has the mask's rank, with size one along the keys and wherever else it repeats. One that is
// unset bounds nothing.
struct Bounds {
  Value first;
  Value end;
};

std::optional<Bounds> bounds_of(Builder& b, Value mask, int axis);

std::optional<Bounds> bounds_of_comparison(Builder& b, Value mask, int axis, bool is_negated) {
  const bool is_strict = is(mask, kLess);
  if (!is_strict && !is(mask, kLessEqual)) return std::nullopt;
  for (const int side : {0, 1}) {
    const std::optional<Ramp> keys = as_ramp(operand(mask, side));
    const Value other = operand(mask, 1 - side);
    if (!keys || keys->axis != axis || keys->step != 1 || compact_shape(other)[axis] != 1) continue;

    // Cut to the keys first, so that the sum cannot overflow.
    Value bound = b.apply(kMax, {compact(b, other), b.from_size(keys->start - 1)});
    bound = b.apply(kMin, {bound, b.from_size(keys->start + keys->count)});
    const bool is_just_past = is_strict == (side == 1);
    bound = b.apply(kAdd, {bound, b.from_size((is_just_past ? 1 : 0) - keys->start)});
    return (side == 0) != is_negated ? Bounds{.end = bound} : Bounds{.first = bound};
  }
  return std::nullopt;
}

std::optional<Bounds> bounds_of_both(Builder& b, Value mask, int axis) {
  const std::optional<Bounds> left = bounds_of(b, operand(mask, 0), axis);
  const std::optional<Bounds> right = left ? bounds_of(b, operand(mask, 1), axis) : std::nullopt;
  if (!left || !right) return std::nullopt;
  const auto tighter = [&](ScalarFn fn, Value x, Value y) {
    if (x && y) return b.apply(fn, {x, y});
    return x ? x : y;
  };
  return Bounds{tighter(kMax, left->first, right->first), tighter(kMin, left->end, right->end)};
}

// `bound` as `view` would show it. Unset for a reshape that splits or merges axes.
Value viewed(Builder& b, const Node& view, Value bound) {
  if (view.op == Op::kPermute) return b.permute(bound, view.get(attr::kAxes));
  Shape shape = view.results[0].shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const std::optional<int> before = axis_before(view, axis);
    if (!before) return {};
    shape[axis] = bound.size(*before);
  }
  return b.reshape(bound, shape);
}

std::optional<Bounds> bounds_of_view(Builder& b, const Node& view, int axis) {
  const std::optional<int> before = axis_before(view, axis);
  std::optional<Bounds> bounds = before ? bounds_of(b, view.inputs[0], *before) : std::nullopt;
  if (!bounds) return std::nullopt;
  for (Value* bound : {&bounds->first, &bounds->end}) {
    if (!*bound) continue;
    *bound = viewed(b, view, *bound);
    if (!*bound) return std::nullopt;
  }
  return bounds;
}

std::optional<Bounds> bounds_of(Builder& b, Value mask, int axis) {
  if (literal_value(mask) == 1) return Bounds{};
  if (mask.op() == Op::kBroadcast) {
    if (operand(mask).size(axis) != mask.size(axis)) return std::nullopt;
    return bounds_of(b, operand(mask), axis);
  }
  if (is_view(mask.op())) return bounds_of_view(b, *mask.node, axis);
  if (is(mask, kAnd) || is(mask, kMul)) return bounds_of_both(b, mask, axis);
  const bool is_negated = is(mask, kNot);
  return bounds_of_comparison(b, is_negated ? operand(mask) : mask, axis, is_negated);
}

bool is_cache(Value keys) {
  while (is_view(keys.op()) || is_float_cast(keys)) keys = operand(keys);
  return keys.op() == Op::kState || keys.op() == Op::kScatter;
}

// A cast would copy the whole cache on every step.
Value before_cast(Value cache) {
  const bool is_needless =
      is_float_cast(cache) && compute_type(operand(cache).dtype()) == compute_type(cache.dtype());
  return is_needless ? operand(cache) : cache;
}

Value ranged(Rewriter& b, const Backend& backend, const Node& node) {
  if (node.op != Op::kAttention || node.inputs.size() != 4 || !node.program.empty() ||
      node.inputs[3].dtype() != DType::kBool || node.get(attr::kCausal)) {
    return {};
  }
  // An encoder's padding hides few keys, and its many queries have faster kernels.
  const Value q = node.inputs[0];
  if (q.size(2) != 1 && !is_cache(node.inputs[1])) return {};
  std::optional<Bounds> bounds = bounds_of(b, node.inputs[3], kKeyAxis);
  if (!bounds) return {};
  for (Value* bound : {&bounds->first, &bounds->end}) {
    if (!*bound) continue;
    if (bound->size(1) != 1) return {};
    *bound = b.reshape(*bound, {bound->size(0), bound->size(2)});
  }
  const Value k = before_cast(node.inputs[1]);
  const Value v = before_cast(node.inputs[2]);
  const bool are_alike = k.dtype() == v.dtype();
  const Value result = b.ranged_attention(
      q, are_alike ? k : node.inputs[1], are_alike ? v : node.inputs[2],
      bounds->first ? bounds->first : b.integer(0),
      bounds->end ? bounds->end : b.from_size(k.size(2)), node.get(attr::kScale));
  return backend.keeps_whole(*result.node) ? result : Value{};
}

}  // namespace

Rewrites recognize_key_ranges(const Backend& backend) {
  return {{"key ranges", [&](Rewriter& b, const Node& node) { return ranged(b, backend, node); }}};
}

}  // namespace ingot

// `cache[layer][:, position] = x` arrives as a scatter into a slice, and a second scatter that puts
// the slice back. As one scatter it can work in place, and the slice is never copied.
#include <algorithm>

#include "compiler/lower/strides.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

bool is_plain_view(Value value) {
  return value.op() == Op::kReshape || value.op() == Op::kPermute || value.op() == Op::kSlice;
}

Value behind_views(Value value) {
  while (is_plain_view(value)) value = operand(value);
  return value;
}

// Where `value` would lie if what is behind its views lay at `source`.
std::optional<TensorRef> place_of(Value value, const TensorRef& source) {
  if (!is_plain_view(value)) return source;
  const std::optional<TensorRef> before = place_of(operand(value), source);
  return before ? apply_view(*value.node, *before) : std::nullopt;
}

// For each axis of `part`, the axis of `whole` that it is, or -1 if its size is one.
std::optional<Ints> match_axes(const TensorRef& part, const TensorRef& whole) {
  Ints axes(part.rank(), -1);
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (part.size(axis) == 1) continue;
    for (int other = 0; other < whole.rank(); ++other) {
      if (whole.size(other) == part.size(axis) && whole.stride(other) == part.stride(axis)) {
        axes[axis] = other;
      }
    }
    if (axes[axis] < 0) return std::nullopt;
  }
  return axes;
}

// The same for the inner scatter's data and the outer's, if the outer puts it back where it was.
std::optional<Ints> axes_put_back(const Node& outer, const Node& inner, const Ramp& rows) {
  const Value base = behind_views(outer.inputs[0]);
  if (base != behind_views(inner.inputs[0])) return std::nullopt;
  const TensorRef memory = temporary(base.dtype(), base.shape());
  const std::optional<TensorRef> whole = place_of(outer.inputs[0], memory);
  const std::optional<TensorRef> part = place_of(inner.inputs[0], memory);
  const std::optional<TensorRef> updates = part ? place_of(outer.inputs[1], *part) : std::nullopt;
  if (!whole || !updates || element_count(part->shape) != element_count(updates->shape)) {
    return std::nullopt;
  }
  const TensorRef target = whole->sliced(0, rows.start, rows.count, rows.step);
  return is_same_place(*updates, target) ? match_axes(*part, target) : std::nullopt;
}

Value joined(Builder& b, const Node& outer, const Node& inner, const Ints& axes) {
  const Value data = outer.inputs[0];
  const int index_count = static_cast<int>(inner.inputs.size()) - 2;
  const Shape& picks = inner.inputs[2].shape();
  if (std::any_of(axes.begin(), axes.begin() + index_count, [](int64_t x) { return x <= 0; })) {
    return {};
  }
  Ints order = {0};
  std::copy_if(axes.begin(), axes.end(), std::back_inserter(order),
               [](int64_t x) { return x > 0; });
  for (int axis = 1; axis < data.rank(); ++axis) {
    if (std::find(order.begin(), order.end(), axis) == order.end()) order.push_back(axis);
  }
  const Value arranged = b.permute(data, order);

  Value updates = inner.inputs[1];
  if (const auto rows = std::find(axes.begin(), axes.end(), 0); rows != axes.end()) {
    updates = b.move_axis(updates, picks.size() + (rows - axes.begin()) - index_count, 0);
  }
  Shape shape = {outer.inputs[2].size(0)};
  shape.insert(shape.end(), picks.begin(), picks.end());
  std::vector<Value> indices = {spread_along(b, outer.inputs[2], 0, shape)};
  indices.insert(indices.end(), inner.inputs.begin() + 2, inner.inputs.end());
  shape.insert(shape.end(), arranged.shape().begin() + indices.size(), arranged.shape().end());
  if (shape.size() > kMaxRank) return {};

  const Value result = b.scatter(arranged, b.reshape(updates, shape), indices,
                                 inner.get(attr::kReduction), inner.get(attr::kWrapNegative));
  return b.permute(result, inverse_permutation(order));
}

Value nested_scatter(Rewriter& b, const Node& node) {
  if (node.op != Op::kScatter || node.inputs.size() != 3 || node.inputs[2].rank() != 1 ||
      node.get(attr::kReduction) != Reduction::kNone) {
    return {};
  }
  const std::optional<Ramp> rows = as_ramp(node.inputs[2]);
  if (!rows || rows->count != node.inputs[2].size(0) || !known_less_equal(0, rows->start) ||
      (rows->count != 1 && !known_less(0, rows->step))) {
    return {};
  }
  const Node& inner = *behind_views(node.inputs[1]).node;
  if (inner.op != Op::kScatter || b.use_count(inner.result()) != 1) return {};
  const std::optional<Ints> axes = axes_put_back(node, inner, *rows);
  return axes ? joined(b, node, inner, *axes) : Value{};
}

}  // namespace

Rewrites simplify_scatters() {
  return {{"nested scatter", nested_scatter}};
}

}  // namespace ingot

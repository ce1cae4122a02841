// Shortens chains of views, and moves broadcasts outward so that work is done on what is distinct.
#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

struct SliceSpec {
  int axis;
  Size start;
  Size count;
  Size step;
};

SliceSpec spec_of(const Node& slice) {
  const int axis = slice.get(attr::kAxis);
  return {axis, slice.get(attr::kStart)[0], slice.results[0].shape[axis],
          slice.get(attr::kStep)[0]};
}

Value view_of_literal(Rewriter& b, const Node& node) {
  const Node* literal = is_view(node.op) ? literal_behind(node.result()) : nullptr;
  return literal != nullptr ? reshaped_literal(b, *literal, node.results[0].shape) : Value{};
}

Value join_views(Rewriter& b, const Node& node) {
  if (!is_view(node.op) || node.inputs[0].op() != node.op) return {};
  const Node& inner = *node.inputs[0].node;
  const Value x = inner.inputs[0];
  const Shape& shape = node.results[0].shape;
  if (node.op == Op::kReshape) return b.reshape(x, shape);
  if (node.op == Op::kBroadcast) return b.broadcast(x, shape);
  if (node.op == Op::kPermute) {
    Ints axes = node.get(attr::kAxes);
    for (int64_t& axis : axes) axis = inner.get(attr::kAxes)[axis];
    return b.permute(x, std::move(axes));
  }
  if (node.op != Op::kSlice || node.get(attr::kAxis) != inner.get(attr::kAxis)) return {};
  const SliceSpec first = spec_of(inner);
  const SliceSpec second = spec_of(node);
  return b.slice(x, first.axis, first.start + second.start * first.step, second.count,
                 first.step * second.step);
}

Value drop_idle_view(Rewriter& b, const Node& node) {
  if (node.op == Op::kReshape || node.op == Op::kBroadcast) {
    return node.inputs[0].type() == node.results[0] ? node.inputs[0] : Value{};
  }
  if (node.op != Op::kPermute) return {};
  Ints moved = node.get(attr::kAxes);
  std::erase_if(moved, [&](int64_t axis) { return node.inputs[0].shape()[axis] == 1; });
  if (!std::is_sorted(moved.begin(), moved.end())) return {};
  return b.reshape(node.inputs[0], node.results[0].shape);
}

// The factors that each axis of `from` has to be split into, so that `to` only merges axes.
std::optional<std::vector<Shape>> common_factors(const Shape& from, Shape to) {
  std::vector<Shape> factors(from.size());
  std::erase(to, 1);
  for (int axis = static_cast<int>(from.size()) - 1; axis >= 0; --axis) {
    for (Size rest = from[axis]; rest != 1;) {
      if (to.empty() || rest == 0 || to.back() == 0) return std::nullopt;
      const Size factor = divide_exactly(rest, to.back()) ? to.back() : rest;
      const std::optional<Size> left = divide_exactly(to.back(), factor);
      if (!left) return std::nullopt;
      factors[axis].insert(factors[axis].begin(), factor);
      rest = divide_exactly(rest, factor).value_or(1);
      to.back() = *left;
      if (*left == 1) to.pop_back();
    }
  }
  return factors;
}

// Axes that are merged, permuted and then split again, as batch and heads often are, stay apart.
// Merging them might have needed a copy.
Value split_before_permute(Rewriter& b, const Node& node) {
  if (node.op != Op::kReshape || node.inputs[0].op() != Op::kPermute) return {};
  const Value permuted = node.inputs[0];
  if (operand(permuted).op() != Op::kReshape) return {};
  const auto factors = common_factors(permuted.shape(), node.results[0].shape);
  const auto is_split = [](const Shape& parts) { return parts.size() > 1; };
  if (!factors || std::none_of(factors->begin(), factors->end(), is_split)) return {};

  Shape split;
  Ints first_axes(permuted.rank());
  for (const int64_t axis : inverse_permutation(permuted.node->get(attr::kAxes))) {
    first_axes[axis] = static_cast<int64_t>(split.size());
    split.insert(split.end(), (*factors)[axis].begin(), (*factors)[axis].end());
  }
  if (split.size() > kMaxRank) return {};
  Ints axes;
  for (int axis = 0; axis < permuted.rank(); ++axis) {
    for (int i = 0; i < (*factors)[axis].size(); ++i) axes.push_back(first_axes[axis] + i);
  }
  const Value x = b.reshape(operand(operand(permuted)), split);
  return b.reshape(b.permute(x, axes), node.results[0].shape);
}

// Fails where one new axis would span both broadcast and distinct elements.
Value reshape_under_broadcast(Builder& b, Value broadcast, const Shape& shape) {
  const Value x = operand(broadcast);
  const auto strided = temporary(x.dtype(), x.shape()).broadcast(broadcast.shape()).reshaped(shape);
  if (!strided) return {};
  Shape distinct = shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (strided->strides[axis] == 0) distinct[axis] = 1;
  }
  return element_count(distinct) == element_count(x.shape()) ? b.reshape(x, distinct) : Value{};
}

Value view_of_broadcast(Rewriter& b, const Node& node) {
  if (!is_view(node.op) || node.inputs[0].op() != Op::kBroadcast) return {};
  Value x = operand(node.inputs[0]);
  if (node.op == Op::kPermute) {
    x = b.permute(x, node.get(attr::kAxes));
  } else if (node.op == Op::kSlice) {
    const SliceSpec slice = spec_of(node);
    if (x.size(slice.axis) != 1) x = b.slice(x, slice.axis, slice.start, slice.count, slice.step);
  } else {
    x = node.op == Op::kReshape ? reshape_under_broadcast(b, node.inputs[0], node.results[0].shape)
                                : Value{};
  }
  return x ? b.broadcast(x, node.results[0].shape) : Value{};
}

// A map, or a gather, whose operands are all broadcast along some axis.
Value work_on_distinct(Rewriter& b, const Node& node) {
  if ((node.op != Op::kMap && node.op != Op::kGather) || node.inputs.empty()) return {};
  const auto first = node.inputs.begin() + (node.op == Op::kGather ? 1 : 0);
  Shape distinct(first->rank(), 1);
  for (auto input = first; input != node.inputs.end(); ++input) {
    const Shape shape = compact_shape(*input);
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 1) distinct[axis] = first->size(axis);
    }
  }
  // A bad index or divisor must not raise an error where there turn out to be no elements.
  const bool may_fail = node.op == Op::kGather || is_integer(node.results[0].dtype);
  for (int axis = 0; may_fail && axis < distinct.size(); ++axis) {
    if (!known_less(0, first->size(axis))) distinct[axis] = first->size(axis);
  }
  if (distinct == first->shape()) return {};

  std::vector<Value> operands(first, node.inputs.end());
  for (Value& value : operands) value = b.broadcast(compact(b, value), distinct);
  const Value result = node.op == Op::kMap
                           ? b.map(node.program, operands)
                           : b.gather(node.inputs[0], operands, node.get(attr::kWrapNegative));
  return b.broadcast(result, node.results[0].shape);
}

// A gather whose indices count along different axes only cuts and reorders.
Value gather_as_view(Rewriter& b, const Node& node) {
  if (node.op != Op::kGather) return {};
  Value x = node.inputs[0];
  const int picked = static_cast<int>(node.inputs.size()) - 1;
  Shape distinct(node.inputs[1].rank(), 1);
  Ints destinations;
  for (int axis = 0; axis < picked; ++axis) {
    const std::optional<Ramp> ramp = as_ramp(node.inputs[axis + 1]);
    if (!ramp || !known_less_equal(0, ramp->start) || !known_less(ramp->last(), x.size(axis))) {
      return {};
    }
    if (ramp->axis >= 0) {
      if (distinct[ramp->axis] != 1 || !known_less(0, ramp->step)) return {};
      distinct[ramp->axis] = ramp->count;
    }
    x = b.slice(x, axis, ramp->start, ramp->count, ramp->axis >= 0 ? ramp->step : 1);
    destinations.push_back(ramp->axis);
  }
  Ints axes = identity_order(x.rank());
  std::stable_sort(axes.begin(), axes.begin() + picked,
                   [&](int64_t i, int64_t j) { return destinations[i] < destinations[j]; });
  distinct.insert(distinct.end(), x.shape().begin() + picked, x.shape().end());
  return b.broadcast(b.reshape(b.permute(x, axes), distinct), node.results[0].shape);
}

Value slice_of_source(Rewriter& b, const Node& node) {
  if (node.op != Op::kSlice) return {};
  const Node& source = *node.inputs[0].node;
  const SliceSpec slice = spec_of(node);
  if (source.op == Op::kIota) {
    const Size& step = source.get(attr::kStep)[0];
    return b.iota(slice.count, source.get(attr::kStart)[0] + slice.start * step, slice.step * step);
  }
  if (source.op != Op::kConcat || source.get(attr::kAxis) != slice.axis) return {};
  Size start = slice.start;
  for (Value part : source.inputs) {
    const Size last = start + slice.step * (slice.count - 1);
    if (known_less_equal(0, start) && known_less(last, part.size(slice.axis))) {
      return b.slice(part, slice.axis, start, slice.count, slice.step);
    }
    start = start - part.size(slice.axis);
  }
  return {};
}

// One slice that is `first` and then `second`, if they are neighbours along `axis`.
Value joined_slices(Builder& b, Value first, Value second, int axis) {
  if (first.op() != Op::kSlice || second.op() != Op::kSlice) return {};
  const SliceSpec head = spec_of(*first.node);
  const SliceSpec tail = spec_of(*second.node);
  const bool are_neighbours = operand(first) == operand(second) && head.axis == axis &&
                              tail.axis == axis && head.step == 1 && tail.step == 1 &&
                              head.start + head.count == tail.start;
  return are_neighbours ? b.slice(operand(first), axis, head.start, head.count + tail.count)
                        : Value{};
}

Value fewer_parts(Rewriter& b, const Node& node) {
  if (node.op != Op::kConcat) return {};
  const int axis = node.get(attr::kAxis);
  std::vector<Value> parts;
  for (Value part : node.inputs) {
    if (part.size(axis) == 0) continue;
    const Value joined = parts.empty() ? Value{} : joined_slices(b, parts.back(), part, axis);
    if (joined) parts.pop_back();
    parts.push_back(joined ? joined : part);
  }
  if (parts.empty()) return node.inputs[0];
  return parts.size() < node.inputs.size() ? b.concat(std::move(parts), axis) : Value{};
}

}  // namespace

Rewrites simplify_views() {
  return {{"view of a literal", view_of_literal},
          {"join views", join_views},
          {"idle view", drop_idle_view},
          {"split before a permutation", split_before_permute},
          {"view of a broadcast", view_of_broadcast},
          {"gather as a view", gather_as_view},
          {"work on distinct elements", work_on_distinct},
          {"slice of a source", slice_of_source},
          {"fewer parts", fewer_parts}};
}

}  // namespace ingot

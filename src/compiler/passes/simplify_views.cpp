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

// A map of constants and of something with constants joined on, such as patches and a class token,
// is a map of that something alone once the rest is folded. There it can be an epilogue.
Value map_before_concat(Rewriter& b, const Node& node) {
  const auto varies = [&](Value x) { return !is_constant_operand(b, x); };
  const auto only_varying = [&](const std::vector<Value>& values) {
    const bool has_one = std::count_if(values.begin(), values.end(), varies) == 1;
    return has_one ? *std::find_if(values.begin(), values.end(), varies) : Value{};
  };
  const Value whole = node.op == Op::kMap ? only_varying(node.inputs) : Value{};
  if (!whole || whole.op() != Op::kConcat || b.use_count(whole) != 1) return {};
  const int axis = whole.node->get(attr::kAxis);
  if (!whole.size(axis).is_constant() || !only_varying(whole.node->inputs)) return {};

  std::vector<Value> parts = whole.node->inputs;
  Size start = 0;
  for (Value& part : parts) {
    std::vector<Value> operands = node.inputs;
    for (Value& x : operands) x = x == whole ? part : b.slice(x, axis, start, part.size(axis));
    start = start + part.size(axis);
    part = b.map(node.program, std::move(operands));
  }
  return b.concat(std::move(parts), axis);
}

// Where each concatenation adds to the one before, as in a dense block, nesting them lets all of
// them share one buffer.
Value extend_concat(Rewriter& b, const Node& node) {
  if (node.op != Op::kConcat) return {};
  struct Latest {
    const Node* flat = nullptr;
    Value value;
  };
  Latest& latest = b.notes<std::unordered_map<Value, Latest>>()[node.inputs[0]];
  const int axis = node.get(attr::kAxis);
  Value result = node.result();
  if (latest.flat != nullptr && latest.flat->get(attr::kAxis) == axis) {
    const std::vector<Value>& prefix = latest.flat->inputs;
    if (prefix.size() < node.inputs.size() &&
        std::equal(prefix.begin(), prefix.end(), node.inputs.begin())) {
      std::vector<Value> parts = {latest.value};
      parts.insert(parts.end(), node.inputs.begin() + prefix.size(), node.inputs.end());
      result = b.concat(std::move(parts), axis);
    }
  }
  latest = {&node, result};
  return result;
}

}  // namespace

Rewrites simplify_views() {
  return {{"view of a literal", view_of_literal},
          {"join views", join_views},
          {"idle view", drop_idle_view},
          {"view of a broadcast", view_of_broadcast},
          {"gather as a view", gather_as_view},
          {"work on distinct elements", work_on_distinct},
          {"slice of a source", slice_of_source},
          {"fewer parts", fewer_parts},
          {"map before a concatenation", map_before_concat},
          {"extend a concatenation", extend_concat}};
}

}  // namespace ingot

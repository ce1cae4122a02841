// The nodes of Builder that move or combine elements.
#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/builder.h"

namespace ingot {
namespace {

Attributes along(int axis, Reduction reduction) {
  return Attributes().set(attr::kAxis, axis).set(attr::kReduction, reduction);
}

// Broadcasts `indices` against each other, and returns the shape of what they pick from `data`.
Shape prepare_indices(Builder& builder, Value data, std::vector<Value>& indices) {
  if (indices.empty() || indices.size() > data.rank()) {
    refuse("{} indices do not suit a tensor of rank {}", indices.size(), data.rank());
  }
  Shape shape = builder.broadcast_shape(indices);
  for (Value& index : indices) index = builder.broadcast(builder.cast(index, DType::kInt64), shape);
  shape.insert(shape.end(), data.shape().begin() + indices.size(), data.shape().end());
  return shape;
}

WindowSpec with_unit_height(WindowSpec spec) {
  spec.strides.insert(spec.strides.begin(), 1);
  spec.dilations.insert(spec.dilations.begin(), 1);
  spec.pad_before.insert(spec.pad_before.begin(), 0);
  spec.pad_after.insert(spec.pad_after.begin(), 0);
  return spec;
}

Shape windowed_shape(Builder& builder, Value x, const Sizes& window, const WindowSpec& spec) {
  Shape shape = x.shape();
  for (size_t i = 0; i < window.size(); ++i) {
    const Size reach = (window[i] - 1) * spec.dilations.at(i) + 1;
    const Size room = shape.at(2 + i) + spec.pad_before.at(i) + spec.pad_after.at(i) - reach;
    builder.require_at_least_zero(
        room, fmt::format("the padded input is smaller than a window of {}", reach.to_string()));
    shape[2 + i] = floor_div(room, spec.strides.at(i)) + 1;
  }
  return shape;
}

Attributes window_attributes(WindowSpec spec) {
  return Attributes()
      .set(attr::kStrides, std::move(spec.strides))
      .set(attr::kDilations, std::move(spec.dilations))
      .set(attr::kPadBefore, std::move(spec.pad_before));
}

DType product_dtype(Value x, Value weight) {
  return is_integer_product(x.dtype(), weight.dtype()) ? DType::kInt32 : x.dtype();
}

}  // namespace

Value Builder::concat(std::vector<Value> parts, int axis) {
  expect(!parts.empty(), "something to concatenate");
  if (parts.size() == 1) return parts[0];
  TensorType type = parts[0].type();
  axis = normalize_axis(axis, parts[0].rank());
  type.shape[axis] = 0;
  for (const Value part : parts) {
    if (part.rank() != parts[0].rank()) refuse("cannot concatenate tensors of different ranks");
    for (int other = 0; other < part.rank(); ++other) {
      if (other != axis) require_equal(type.shape[other], part.size(other), "concatenated sizes");
    }
    type.shape[axis] = type.shape[axis] + part.size(axis);
  }
  return add(Op::kConcat, std::move(parts), std::move(type), Attributes().set(attr::kAxis, axis));
}

Value Builder::pad(Value x, const Sizes& before, const Sizes& after, double fill) {
  Shape shape;
  Sizes added_before;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size crop_before = max(-before.at(axis), 0);
    const Size kept = x.size(axis) - crop_before - max(-after.at(axis), 0);
    require_at_least_zero(kept, "negative padding removes more than a whole axis");
    shape.push_back(x.size(axis) + before[axis] + after[axis]);
    added_before.push_back(max(before[axis], 0));
    x = slice(x, axis, crop_before, kept);
  }
  const bool shifts = std::any_of(added_before.begin(), added_before.end(),
                                  [](const Size& size) { return size != 0; });
  if (shape == x.shape() && !shifts) return x;
  return add(Op::kPad, {x}, {x.dtype(), std::move(shape)},
             Attributes().set(attr::kBefore, std::move(added_before)).set(attr::kFill, fill));
}

Value Builder::reduce(Value x, Reduction reduction, Ints axes) {
  if (axes.empty()) return x;
  Shape shape = x.shape();
  for (int64_t& axis : axes) {
    axis = normalize_axis(axis, x.rank());
    shape[axis] = 1;
  }
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return add(Op::kReduce, {x}, {x.dtype(), std::move(shape)},
             Attributes().set(attr::kAxes, std::move(axes)).set(attr::kReduction, reduction));
}

Value Builder::arg_reduce(Value x, Reduction reduction, int axis) {
  axis = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  shape[axis] = 1;
  return add(Op::kArgReduce, {x}, {DType::kInt64, std::move(shape)}, along(axis, reduction));
}

Value Builder::scan(Value x, Reduction reduction, int axis) {
  return add(Op::kScan, {x}, x.type(), along(normalize_axis(axis, x.rank()), reduction));
}

std::pair<Value, Value> Builder::sort(Value x, int axis, bool descending, const Size& count) {
  axis = normalize_axis(axis, x.rank());
  require_at_least_zero(x.size(axis) - count, "more sorted entries are asked for than there are");
  Shape shape = x.shape();
  shape[axis] = count;
  const Node& node =
      add(Node{Op::kSort,
               {x},
               {{x.dtype(), shape}, {DType::kInt64, shape}},
               Attributes().set(attr::kAxis, axis).set(attr::kDescending, descending)});
  return {node.result(0), node.result(1)};
}

Value Builder::gather(Value data, std::vector<Value> indices, bool wrap_negative) {
  Shape shape = prepare_indices(*this, data, indices);
  indices.insert(indices.begin(), data);
  return add(Op::kGather, std::move(indices), {data.dtype(), std::move(shape)},
             Attributes().set(attr::kWrapNegative, wrap_negative));
}

Value Builder::scatter(Value data, Value updates, std::vector<Value> indices, Reduction reduction,
                       bool wrap_negative) {
  updates = broadcast(updates, prepare_indices(*this, data, indices));
  indices.insert(indices.begin(), {data, updates});
  return add(Op::kScatter, std::move(indices), data.type(),
             Attributes().set(attr::kReduction, reduction).set(attr::kWrapNegative, wrap_negative));
}

Value Builder::matmul(Value a, Value b) {
  if (a.rank() < 2 || b.rank() < 2) refuse("a matrix product needs operands of rank 2 or more");
  require_equal(a.size(-1), b.size(-1), "a matrix product's inner sizes");
  if (b.rank() > 2) {
    Shape leading(std::max(a.rank(), b.rank()) - 2, 1);
    for (const Value operand : {a, b}) {
      for (int back = 1; back <= operand.rank() - 2; ++back) {
        const Size& size = operand.size(-2 - back);
        if (size != 1) leading[leading.size() - back] = size;
      }
    }
    for (Value* operand : {&a, &b}) {
      Shape shape = leading;
      shape.insert(shape.end(), operand->shape().end() - 2, operand->shape().end());
      *operand = broadcast(*operand, shape);
    }
  }
  TensorType type = {product_dtype(a, b), a.shape()};
  type.shape.back() = b.size(-2);
  return add(Op::kMatMul, {a, b}, std::move(type));
}

Value Builder::quantized_matmul(Value a, Value codes, Value scales, Value offsets, int bits) {
  TensorType type = a.type();
  type.shape.back() = codes.size(0);
  return add(Op::kQuantizedMatMul, {a, codes, scales, offsets}, std::move(type),
             Attributes().set(attr::kBits, bits));
}

Value Builder::conv(Value x, Value weight, WindowSpec spec, int64_t groups) {
  if (x.rank() == 3) {
    return squeeze(
        conv(unsqueeze(x, 2), unsqueeze(weight, 1), with_unit_height(std::move(spec)), groups), 2);
  }
  require_equal(x.size(1), weight.size(-1) * groups, "a convolution's input channels");
  const Sizes window(weight.shape().begin() + 1, weight.shape().end() - 1);
  Shape shape = windowed_shape(*this, x, window, spec);
  shape[1] = weight.size(0);
  return add(Op::kConv, {x, weight}, {product_dtype(x, weight), std::move(shape)},
             window_attributes(std::move(spec)).set(attr::kGroups, groups));
}

Value Builder::pool(Value x, Reduction reduction, Ints window, WindowSpec spec) {
  if (x.rank() == 3) {
    window.insert(window.begin(), 1);
    return squeeze(
        pool(unsqueeze(x, 2), reduction, std::move(window), with_unit_height(std::move(spec))), 2);
  }
  Shape shape = windowed_shape(*this, x, Sizes(window.begin(), window.end()), spec);
  return add(Op::kPool, {x}, {x.dtype(), std::move(shape)},
             window_attributes(std::move(spec))
                 .set(attr::kWindow, std::move(window))
                 .set(attr::kReduction, reduction));
}

Value Builder::suppress(Value boxes, double threshold) {
  return add(Op::kSuppress, {boxes}, {DType::kBool, {boxes.size(0)}},
             Attributes().set(attr::kThreshold, threshold));
}

Value Builder::softmax(Value x, int axis, bool log, bool zero_empty_rows) {
  axis = normalize_axis(axis, x.rank());
  const Value rows = move_axis(x, axis, -1);
  const Value result =
      add(Op::kSoftmax, {rows}, rows.type(),
          Attributes().set(attr::kLog, log).set(attr::kZeroEmptyRows, zero_empty_rows));
  return move_axis(result, -1, axis);
}

Value Builder::norm(Value x, Value weight, Value bias, double epsilon, bool centered) {
  const Shape channels = {x.size(-1)};
  weight = weight ? broadcast(weight, channels) : full(channels, 1, x.dtype());
  bias = bias ? broadcast(bias, channels) : full(channels, 0, x.dtype());
  return add(Op::kNorm, {x, weight, bias}, x.type(),
             Attributes().set(attr::kEpsilon, epsilon).set(attr::kCentered, centered));
}

Value Builder::attention(Value q, Value k, Value v, Value mask, double scale, bool causal) {
  require_equal(q.size(3), k.size(3), "attention's query and key widths");
  require_equal(k.size(2), v.size(2), "attention's key and value counts");
  std::vector<Value> inputs = {q, k, v};
  if (mask) inputs.push_back(broadcast(mask, {q.size(0), q.size(1), q.size(2), k.size(2)}));
  TensorType type = q.type();
  type.shape.back() = v.size(3);
  return add(Op::kAttention, std::move(inputs), std::move(type),
             Attributes().set(attr::kScale, scale).set(attr::kCausal, causal));
}

Value Builder::ranged_attention(Value q, Value k, Value v, Value first, Value end, double scale) {
  require_equal(q.size(3), k.size(3), "attention's query and key widths");
  require_equal(k.size(2), v.size(2), "attention's key and value counts");
  const Shape queries = {q.size(0), q.size(2)};
  TensorType type = q.type();
  type.shape.back() = v.size(3);
  return add(Op::kRangedAttention, {q, k, v, broadcast(first, queries), broadcast(end, queries)},
             std::move(type), Attributes().set(attr::kScale, scale));
}

const Node& Builder::recurrent(Cell cell, bool reverse, std::vector<Value> inputs) {
  const TensorType& state = inputs.at(3).type();
  std::vector<TensorType> results(cell == Cell::kLstm ? 3 : 2, state);
  results[0].shape.insert(results[0].shape.begin(), inputs[0].size(0));
  return add(Node{Op::kRecurrent, std::move(inputs), std::move(results),
                  Attributes().set(attr::kCell, cell).set(attr::kReverse, reverse)});
}

void Builder::read_size(Value x, const Size& symbol) {
  expect(symbol.as_symbol() != nullptr, "a symbol to read a size into");
  add(Node{Op::kReadSize, {cast(x, DType::kInt64)}, {}, Attributes().set(attr::kSizes, {symbol})});
}

}  // namespace ingot

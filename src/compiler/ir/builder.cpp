// Sources, views and elementwise nodes. The rest of Builder is in builder_operations.cpp.
#include "compiler/ir/builder.h"

#include <algorithm>
#include <numeric>

#include "compiler/error.h"
#include "compiler/ir/verify.h"

namespace ingot {
namespace {

TensorType type_of(const Constant& constant) {
  return {constant.dtype, Shape(constant.shape.begin(), constant.shape.end())};
}

}  // namespace

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) refuse("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Ints identity_order(int rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Ints inverse_permutation(const Ints& axes) {
  Ints inverse(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) inverse.at(axes[i]) = static_cast<int64_t>(i);
  return inverse;
}

const Node& Builder::add(Node node) {
  if (node.origin == nullptr) node.origin = origin_;
  verify(node);
  return *graph_->nodes.emplace_back(std::make_shared<const Node>(std::move(node)));
}

Value Builder::add(Op op, std::vector<Value> inputs, TensorType result, Attributes attributes) {
  return add(Node{op, std::move(inputs), {std::move(result)}, std::move(attributes)}).result();
}

void Builder::require_at_least_zero(const Size& size, const std::string& message) {
  if (known_less_equal(0, size)) return;
  if (known_less(size, 0)) refuse("{}", message);
  const bool is_new = std::none_of(graph_->guards.begin(), graph_->guards.end(),
                                   [&](const Guard& guard) { return guard.at_least_zero == size; });
  if (is_new) graph_->guards.push_back({size, message});
}

void Builder::require_equal(const Size& a, const Size& b, const std::string& what) {
  if (a == b) return;
  const std::string message =
      fmt::format("{} must agree, and are {} and {}", what, a.to_string(), b.to_string());
  require_at_least_zero(a - b, message);
  require_at_least_zero(b - a, message);
}

Value Builder::input(std::string name, TensorType type) {
  const Value value = add(Op::kInput, {}, std::move(type));
  graph_->inputs.push_back({std::move(name), value, identity_order(value.rank()), {}});
  return value;
}

Value Builder::constant(ConstantPtr value) {
  TensorType type = type_of(*value);
  return add(Op::kConstant, {}, std::move(type), Attributes().set(attr::kValue, std::move(value)));
}

Value Builder::state(std::string name, ConstantPtr initial) {
  TensorType type = type_of(*initial);
  return add(Op::kState, {}, std::move(type),
             Attributes().set(attr::kName, std::move(name)).set(attr::kValue, std::move(initial)));
}

Value Builder::iota(const Size& count, const Size& start, const Size& step) {
  return add(Op::kIota, {}, {DType::kInt64, {count}},
             Attributes().set(attr::kStart, {start}).set(attr::kStep, {step}));
}

Value Builder::scalar(double value, DType dtype) {
  ScalarProgram program;
  program.add_constant(value, dtype);
  return map(std::move(program), {});
}

Value Builder::integer(int64_t value, DType dtype) {
  ScalarProgram program;
  program.add_integer(value, dtype);
  return map(std::move(program), {});
}

Value Builder::from_size(const Size& size) {
  return size.is_constant() ? integer(size.value()) : reshape(iota(1, size), {});
}

Value Builder::full(const Shape& shape, double value, DType dtype) {
  return broadcast(scalar(value, dtype), shape);
}

Value Builder::reshape(Value x, Shape shape) {
  if (shape == x.shape()) return x;
  require_equal(element_count(x.shape()), element_count(shape), "a reshape's element counts");
  return add(Op::kReshape, {x}, {x.dtype(), std::move(shape)});
}

Value Builder::permute(Value x, Ints axes) {
  Shape shape;
  for (int64_t& axis : axes) {
    axis = normalize_axis(axis, x.rank());
    shape.push_back(x.shape()[axis]);
  }
  if (axes == identity_order(x.rank())) return x;
  return add(Op::kPermute, {x}, {x.dtype(), std::move(shape)},
             Attributes().set(attr::kAxes, std::move(axes)));
}

Value Builder::transpose(Value x, int a, int b) {
  Ints axes = identity_order(x.rank());
  std::swap(axes[normalize_axis(a, x.rank())], axes[normalize_axis(b, x.rank())]);
  return permute(x, std::move(axes));
}

Value Builder::move_axis(Value x, int from, int to) {
  from = normalize_axis(from, x.rank());
  Ints axes = identity_order(x.rank());
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + normalize_axis(to, x.rank()), from);
  return permute(x, std::move(axes));
}

Value Builder::slice(Value x, int axis, const Size& start, const Size& count, const Size& step) {
  axis = normalize_axis(axis, x.rank());
  if (start == 0 && step == 1 && count == x.size(axis)) return x;
  Shape shape = x.shape();
  shape[axis] = count;
  return add(
      Op::kSlice, {x}, {x.dtype(), std::move(shape)},
      Attributes().set(attr::kAxis, axis).set(attr::kStart, {start}).set(attr::kStep, {step}));
}

Value Builder::broadcast(Value x, const Shape& shape) {
  if (x.rank() > shape.size()) {
    refuse("cannot broadcast {} to {}", to_string(x.shape()), to_string(shape));
  }
  Shape padded(shape.size() - x.rank(), 1);
  padded.insert(padded.end(), x.shape().begin(), x.shape().end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (padded[axis] != 1) require_equal(padded[axis], shape[axis], "broadcast sizes");
  }
  x = reshape(x, std::move(padded));
  return x.shape() == shape ? x : add(Op::kBroadcast, {x}, {x.dtype(), shape});
}

Value Builder::windows(Value x, int axis, const Size& length, const Size& step) {
  axis = normalize_axis(axis, x.rank());
  require_at_least_zero(x.size(axis) - length,
                        "a window is longer than the axis that it runs along");
  Shape shape = x.shape();
  shape[axis] = floor_div(shape[axis] - length, step) + 1;
  shape.push_back(length);
  return add(Op::kWindows, {x}, {x.dtype(), std::move(shape)},
             Attributes().set(attr::kAxis, axis).set(attr::kStep, {step}));
}

Value Builder::unsqueeze(Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), 1);
  return reshape(x, std::move(shape));
}

Value Builder::squeeze(Value x, int axis) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + normalize_axis(axis, x.rank()));
  return reshape(x, std::move(shape));
}

Shape Builder::broadcast_shape(const std::vector<Value>& operands) {
  Shape shape;
  for (const Value operand : operands) {
    if (operand.rank() > shape.size())
      shape.insert(shape.begin(), operand.rank() - shape.size(), 1);
    for (int back = 1; back <= operand.rank(); ++back) {
      Size& size = shape[shape.size() - back];
      const Size& other = operand.size(-back);
      if (other == 1) continue;
      if (size != 1) require_equal(size, other, "broadcast sizes");
      if (size == 1 || other.is_constant()) size = other;
    }
  }
  return shape;
}

Value Builder::map(ScalarProgram program, std::vector<Value> operands) {
  Shape shape = broadcast_shape(operands);
  for (Value& operand : operands) operand = broadcast(operand, shape);
  TensorType type{program.result_dtype(), std::move(shape)};
  return add(Node{Op::kMap, std::move(operands), {std::move(type)}, {}, std::move(program)})
      .result();
}

Value Builder::apply(ScalarFn fn, std::vector<Value> operands) {
  ScalarProgram program;
  for (int i = 0; i < operands.size(); ++i) program.add_input(i, operands[i].dtype());
  switch (operands.size()) {
    case 1: program.add(fn, {0}); break;
    case 2: program.add(fn, {0, 1}); break;
    default: program.add(fn, {0, 1, 2}); break;
  }
  return map(std::move(program), std::move(operands));
}

Value Builder::apply(ScalarFn fn, Value a, double b) {
  ScalarProgram program = ScalarProgram::identity(a.dtype());
  program.add(fn, {0, program.add_constant(b, a.dtype())});
  return map(std::move(program), {a});
}

Value Builder::cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  ScalarProgram program = ScalarProgram::identity(x.dtype());
  program.add_cast(0, dtype);
  return map(std::move(program), {x});
}

Value Builder::bitcast(Value x, DType dtype) {
  if (size_of(x.dtype()) != size_of(dtype)) {
    refuse("cannot view {} as {}, which has another width", name_of(x.dtype()), name_of(dtype));
  }
  return x.dtype() == dtype ? x : add(Op::kBitcast, {x}, {dtype, x.shape()});
}

}  // namespace ingot

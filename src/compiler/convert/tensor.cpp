#include "compiler/convert/tensor.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/error.h"

namespace ingot::frontend {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<Value> values_of(const Tensors& tensors) {
  std::vector<Value> values;
  values.reserve(tensors.size());
  for (const Tensor& tensor : tensors) values.push_back(tensor.value());
  return values;
}

int64_t largest_integer(DType dtype) {
  if (dtype == DType::kBool) return 1;
  if (dtype == DType::kUInt8) return std::numeric_limits<uint8_t>::max();
  return std::numeric_limits<int64_t>::max() >> (64 - 8 * size_of(dtype));
}

// A number becomes a literal of the program, and a tensor one of its inputs.
int add_term(const Term& term, DType dtype, ScalarProgram& program, std::vector<Value>& inputs) {
  if (!term.tensor) return program.add_constant(term.number, dtype);
  inputs.push_back(term.tensor.value());
  return program.add_input(static_cast<int>(inputs.size()) - 1, term.tensor.dtype());
}

const Tensor& tensor_among(const Term& a, const Term& b) {
  expect(a.tensor || b.tensor, "a tensor among an operation's operands");
  return a.tensor ? a.tensor : b.tensor;
}

}  // namespace

const Size& Tensor::size(int64_t axis) const {
  return shape()[this->axis(axis)];
}

Shape Tensor::sizes(int begin, int end) const {
  if (begin < 0 || begin > end || end > rank()) refuse("a tensor has too few axes: {}", rank());
  return {shape().begin() + begin, shape().begin() + end};
}

Size Tensor::count() const {
  return element_count(shape());
}

Tensor Tensor::scalar(double value) const {
  return with(builder_->scalar(value, dtype()));
}

Tensor Tensor::scalar_size(const Size& size) const {
  if (size.is_constant() && is_float(dtype())) return scalar(static_cast<double>(size.value()));
  return with(builder_->from_size(size)).to(dtype());
}

Tensor Tensor::lowest() const {
  if (is_float(dtype())) return scalar(-kInfinity);
  const bool is_signed = dtype() != DType::kBool && dtype() != DType::kUInt8;
  return with(builder_->integer(is_signed ? -largest_integer(dtype()) - 1 : 0, dtype()));
}

Tensor Tensor::highest() const {
  if (is_float(dtype())) return scalar(kInfinity);
  return with(builder_->integer(largest_integer(dtype()), dtype()));
}

Tensor Tensor::full(const Shape& shape, double value) const {
  return scalar(value).broadcast(shape);
}

Tensor Tensor::iota(const Size& count, const Size& start, const Size& step) const {
  return with(builder_->iota(count, start, step));
}

Tensor Tensor::positions(int axis) const {
  return iota(size(axis)).along(this->axis(axis), rank());
}

Tensor Tensor::reshape(const Shape& shape) const {
  return with(builder_->reshape(value_, shape));
}

Tensor Tensor::reshape_axes(int begin, int end, const Shape& sizes) const {
  return reshape(join(join(this->sizes(0, begin), sizes), this->sizes(end, rank())));
}

Tensor Tensor::merge_axes(int begin, int end) const {
  return reshape_axes(begin, end, {element_count(sizes(begin, end))});
}

Tensor Tensor::unsqueeze(int axis) const {
  return with(builder_->unsqueeze(value_, axis));
}

Tensor Tensor::squeeze(int axis) const {
  return with(builder_->squeeze(value_, axis));
}

Tensor Tensor::along(int axis, int rank) const {
  if (axis < 0 || axis + this->rank() > rank)
    refuse("a tensor has too many axes: {}", this->rank());
  return reshape(join(join(Shape(axis, 1), shape()), Shape(rank - axis - this->rank(), 1)));
}

Tensor Tensor::permute(const Ints& axes) const {
  return with(builder_->permute(value_, axes));
}

Tensor Tensor::transpose(int a, int b) const {
  return with(builder_->transpose(value_, a, b));
}

Tensor Tensor::move_axis(int from, int to) const {
  return with(builder_->move_axis(value_, from, to));
}

Tensor Tensor::broadcast(const Shape& shape) const {
  return with(builder_->broadcast(value_, shape));
}

Tensor Tensor::broadcast_axis(int axis, const Size& size) const {
  Shape stretched = shape();
  stretched[this->axis(axis)] = size;
  return broadcast(stretched);
}

Tensor Tensor::slice(int axis, const Size& start, const Size& count, const Size& step) const {
  return with(builder_->slice(value_, axis, start, count, step));
}

Tensor Tensor::select(int axis, const Size& index) const {
  return slice(axis, index, 1).squeeze(axis);
}

Tensor Tensor::diagonal(int64_t offset, int first, int second) const {
  first = axis(first);
  second = axis(second);
  const Size rows = size(first);
  const Size columns = size(second);
  const Size length =
      max(offset >= 0 ? min(rows, columns - offset) : min(rows + offset, columns), 0);
  const Size start = min(offset >= 0 ? Size(offset) : columns * -offset, rows * columns);
  const Tensor matrices = move_axis(first, -1).move_axis(second - (second > first ? 1 : 0), -1);
  return matrices.merge_axes(rank() - 2, rank())
      .slice(-1, length == 0 ? 0 : start, length, columns + 1);
}

Tensor Tensor::to(DType dtype) const {
  return with(builder_->cast(value_, dtype));
}

Tensor Tensor::apply(ScalarFn fn) const {
  return with(builder_->apply(fn, {value_}));
}

Tensor Tensor::square() const {
  return *this * *this;
}

// The special cases are PyTorch's own.
Tensor Tensor::pow(double exponent) const {
  if (exponent == 0) return full(shape(), 1);
  if (exponent == 1) return *this;
  if (exponent == 2) return square();
  if (exponent == 3) return (widened().square() * widened()).to(dtype());
  if (is_float(dtype())) {
    if (exponent == 0.5) return sqrt();
    if (exponent == -0.5) return apply(ScalarFn::kRsqrt);
    if (exponent == -1) return 1 / *this;
    if (exponent == -2) return (1 / widened().square()).to(dtype());
  }
  return frontend::apply(ScalarFn::kPow, *this, exponent);
}

Tensor Tensor::is_nan() const {
  return *this != *this;
}

Tensor Tensor::is_inf() const {
  return is_float(dtype()) ? abs() == kInfinity : is_nan();
}

Tensor Tensor::reduce(Reduction reduction, const Ints& axes) const {
  return with(builder_->reduce(value_, reduction, axes));
}

Tensor Tensor::arg_reduce(Reduction reduction, int axis) const {
  const Tensor keys = dtype() == DType::kBool ? to(DType::kUInt8) : *this;
  return with(builder_->arg_reduce(keys.value_, reduction, axis));
}

Tensor Tensor::scan(Reduction reduction, int axis) const {
  return with(builder_->scan(value_, reduction, axis));
}

Tensor Tensor::pad(int axis, const Size& before, const Size& after, double fill) const {
  Sizes befores(rank(), 0);
  Sizes afters(rank(), 0);
  befores[this->axis(axis)] = before;
  afters[this->axis(axis)] = after;
  return with(builder_->pad(value_, befores, afters, fill));
}

Tensor Tensor::flip(int axis) const {
  const Size& length = size(axis);
  return known_less_equal(length, 1) ? *this : take(axis, iota(length, length - 1, -1));
}

Tensor Tensor::take(int axis, const Tensor& index, bool wrap_negative) const {
  axis = this->axis(axis);
  const Tensor taken = move_axis(axis, 0).gather({index}, wrap_negative);
  Ints order = identity_order(taken.rank());
  std::rotate(order.begin(), order.begin() + index.rank(), order.begin() + index.rank() + axis);
  return taken.permute(order);
}

Tensor Tensor::take_along(int axis, const Tensor& index) const {
  Tensors indices;
  for (int other = 0; other < rank(); ++other) {
    indices.push_back(other == this->axis(axis) ? index : positions(other));
  }
  return gather(indices);
}

Tensor Tensor::gather(const Tensors& indices, bool wrap_negative) const {
  return with(builder_->gather(value_, values_of(indices), wrap_negative));
}

Tensor Tensor::scatter(const Tensors& indices, const Tensor& updates, Reduction reduction,
                       bool wrap_negative) const {
  return with(
      builder_->scatter(value_, updates.value_, values_of(indices), reduction, wrap_negative));
}

Tensor apply(ScalarFn fn, const Term& a, const Term& b) {
  const Tensor& model = tensor_among(a, b);
  ScalarProgram program;
  std::vector<Value> inputs;
  const int first = add_term(a, model.dtype(), program, inputs);
  const bool is_repeated = a.tensor.value() == b.tensor.value();
  program.add(fn, {first, is_repeated ? first : add_term(b, model.dtype(), program, inputs)});
  return model.with(model.builder().map(std::move(program), std::move(inputs)));
}

Tensor where(const Tensor& condition, const Term& if_true, const Term& if_false) {
  const DType dtype = tensor_among(if_true, if_false).dtype();
  ScalarProgram program;
  std::vector<Value> inputs;
  program.add(ScalarFn::kSelect, {add_term(condition, dtype, program, inputs),
                                  add_term(if_true, dtype, program, inputs),
                                  add_term(if_false, dtype, program, inputs)});
  return condition.with(condition.builder().map(std::move(program), std::move(inputs)));
}

// clang-format off
Tensor operator+(const Term& a, const Term& b) { return apply(ScalarFn::kAdd, a, b); }
Tensor operator-(const Term& a, const Term& b) { return apply(ScalarFn::kSub, a, b); }
Tensor operator*(const Term& a, const Term& b) { return apply(ScalarFn::kMul, a, b); }
Tensor operator/(const Term& a, const Term& b) { return apply(ScalarFn::kDiv, a, b); }
Tensor operator<(const Term& a, const Term& b) { return apply(ScalarFn::kLess, a, b); }
Tensor operator<=(const Term& a, const Term& b) { return apply(ScalarFn::kLessEqual, a, b); }
Tensor operator>(const Term& a, const Term& b) { return b < a; }
Tensor operator>=(const Term& a, const Term& b) { return b <= a; }
Tensor operator==(const Term& a, const Term& b) { return apply(ScalarFn::kEqual, a, b); }
Tensor operator!=(const Term& a, const Term& b) { return apply(ScalarFn::kNotEqual, a, b); }
Tensor operator&(const Tensor& a, const Tensor& b) { return apply(ScalarFn::kAnd, a, b); }
Tensor operator|(const Tensor& a, const Tensor& b) { return apply(ScalarFn::kOr, a, b); }
Tensor operator~(const Tensor& x) { return x.apply(ScalarFn::kNot); }
Tensor operator-(const Tensor& x) { return x.apply(ScalarFn::kNeg); }
Tensor minimum(const Term& a, const Term& b) { return apply(ScalarFn::kMin, a, b); }
Tensor maximum(const Term& a, const Term& b) { return apply(ScalarFn::kMax, a, b); }
// clang-format on

Tensor clamp(const Tensor& x, const Term& low, const Term& high) {
  return minimum(maximum(x, low), high);
}

Shape broadcast_shape(const Tensors& tensors) {
  return tensors.at(0).builder().broadcast_shape(values_of(tensors));
}

Tensor concat(const Tensors& parts, int axis) {
  if (parts.empty()) refuse("there is nothing to concatenate");
  Tensors kept;
  for (const Tensor& part : parts) {
    if (part.size(axis) != 0) kept.push_back(part);
  }
  return kept.empty() ? parts[0] : kept[0].with(kept[0].builder().concat(values_of(kept), axis));
}

Tensor stack(const Tensors& parts, int axis) {
  Tensors layers;
  for (const Tensor& part : parts) layers.push_back(part.unsqueeze(axis));
  return concat(layers, axis);
}

Shape join(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Ints axes_between(int begin, int end) {
  Ints axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace ingot::frontend

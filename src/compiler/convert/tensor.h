// An IR value together with its builder, so that converters read like the PyTorch they stand for.
// Operators broadcast but never promote.
#pragma once

#include <vector>

#include "compiler/ir/builder.h"

namespace ingot::frontend {

class Tensor {
 public:
  Tensor() = default;
  Tensor(Builder& builder, Value value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return static_cast<bool>(value_); }
  Value value() const { return value_; }
  Builder& builder() const { return *builder_; }
  Tensor with(Value value) const { return {*builder_, value}; }

  DType dtype() const { return value_.dtype(); }
  const Shape& shape() const { return value_.shape(); }
  int rank() const { return value_.rank(); }
  int axis(int64_t axis) const { return normalize_axis(axis, rank()); }
  const Size& size(int64_t axis) const;
  Shape sizes(int begin, int end) const;
  Size count() const;

  // ---- New tensors of this one's dtype ----
  Tensor scalar(double value) const;
  Tensor scalar_size(const Size& size) const;
  Tensor lowest() const;  // -inf, for floats
  Tensor highest() const;
  Tensor full(const Shape& shape, double value) const;
  // int64, whatever this one's dtype.
  Tensor iota(const Size& count, const Size& start = 0, const Size& step = 1) const;
  Tensor positions(int axis) const;  // each element's index along the axis, ready to broadcast

  // ---- Views ----
  Tensor reshape(const Shape& shape) const;
  // Gives the axes from `begin` up to `end` the sizes `sizes` instead.
  Tensor reshape_axes(int begin, int end, const Shape& sizes) const;
  Tensor merge_axes(int begin, int end) const;
  Tensor flatten() const { return merge_axes(0, rank()); }
  Tensor at_least_1d() const { return rank() == 0 ? flatten() : *this; }
  Tensor unsqueeze(int axis) const;
  Tensor squeeze(int axis) const;
  Tensor along(int axis, int rank) const;  // pads the shape with ones, so that it starts at `axis`
  Tensor permute(const Ints& axes) const;
  Tensor transpose(int a, int b) const;
  Tensor move_axis(int from, int to) const;
  Tensor broadcast(const Shape& shape) const;
  Tensor broadcast_axis(int axis, const Size& size) const;
  Tensor slice(int axis, const Size& start, const Size& count, const Size& step = 1) const;
  Tensor select(int axis, const Size& index) const;
  Tensor diagonal(int64_t offset, int first, int second) const;  // as the last axis

  // ---- Elementwise ----
  Tensor to(DType dtype) const;
  Tensor widened() const { return to(compute_type(dtype())); }
  Tensor apply(ScalarFn fn) const;
  Tensor abs() const { return apply(ScalarFn::kAbs); }
  Tensor exp() const { return apply(ScalarFn::kExp); }
  Tensor log() const { return apply(ScalarFn::kLog); }
  Tensor log1p() const { return apply(ScalarFn::kLog1p); }
  Tensor sqrt() const { return apply(ScalarFn::kSqrt); }
  Tensor floor() const { return apply(ScalarFn::kFloor); }
  Tensor square() const;
  Tensor pow(double exponent) const;
  Tensor is_nan() const;
  Tensor is_inf() const;

  // ---- Moving and combining elements. Reduced axes stay, with size one. ----
  Tensor reduce(Reduction reduction, const Ints& axes) const;
  Tensor sum(const Ints& axes) const { return reduce(Reduction::kSum, axes); }
  Tensor mean(const Ints& axes) const { return reduce(Reduction::kMean, axes); }
  Tensor arg_reduce(Reduction reduction, int axis) const;
  Tensor scan(Reduction reduction, int axis) const;
  Tensor pad(int axis, const Size& before, const Size& after, double fill = 0) const;
  Tensor flip(int axis) const;
  // Replaces the axis by the index's axes, as index_select does.
  Tensor take(int axis, const Tensor& index, bool wrap_negative = false) const;
  // As torch.gather, except that the index broadcasts along the other axes.
  Tensor take_along(int axis, const Tensor& index) const;
  Tensor gather(const std::vector<Tensor>& indices, bool wrap_negative = false) const;
  Tensor scatter(const std::vector<Tensor>& indices, const Tensor& updates,
                 Reduction reduction = Reduction::kNone, bool wrap_negative = false) const;

 private:
  Builder* builder_ = nullptr;
  Value value_;
};

using Tensors = std::vector<Tensor>;

// A tensor, or a number that takes the dtype of the tensor beside it.
struct Term {
  Term(const Tensor& tensor) : tensor(tensor) {}  // NOLINT(google-explicit-constructor)
  Term(double number) : number(number) {}         // NOLINT(google-explicit-constructor)

  Tensor tensor;
  double number = 0;
};

Tensor apply(ScalarFn fn, const Term& a, const Term& b);
Tensor operator+(const Term& a, const Term& b);
Tensor operator-(const Term& a, const Term& b);
Tensor operator*(const Term& a, const Term& b);
Tensor operator/(const Term& a, const Term& b);
Tensor operator<(const Term& a, const Term& b);
Tensor operator<=(const Term& a, const Term& b);
Tensor operator>(const Term& a, const Term& b);
Tensor operator>=(const Term& a, const Term& b);
Tensor operator==(const Term& a, const Term& b);
Tensor operator!=(const Term& a, const Term& b);
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator~(const Tensor& x);
Tensor operator-(const Tensor& x);
Tensor minimum(const Term& a, const Term& b);
Tensor maximum(const Term& a, const Term& b);
Tensor clamp(const Tensor& x, const Term& low, const Term& high);
Tensor where(const Tensor& condition, const Term& if_true, const Term& if_false);

Shape broadcast_shape(const Tensors& tensors);
Tensor concat(const Tensors& parts, int axis);
Tensor stack(const Tensors& parts, int axis);

Shape join(Shape first, const Shape& second);
Ints axes_between(int begin, int end);

}  // namespace ingot::frontend

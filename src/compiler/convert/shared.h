// Computations that several families of converters build on. Each names the file that defines it.
#pragma once

#include <utility>

#include "compiler/convert/call.h"

namespace ingot::frontend {

// unary.cpp
Tensor sign(const Tensor& x);
Tensor is_finite(const Tensor& x);

// binary.cpp
Tensor xlogy(const Tensor& x, const Tensor& y);
Tensor log_add_exp(const Tensor& a, const Tensor& b);

// activation.cpp
Tensor log_sigmoid(const Tensor& x);
Tensor softmax(const Tensor& x, int axis, bool log = false, bool zero_empty_rows = false);

// reduction.cpp. No axes at all means every axis.
Ints reduced_axes(const Tensor& x, Ints axes);
Tensor drop_axes(const Tensor& reduced, const Ints& axes);
// Drops the axes unless the call says `keepdim`.
Tensor finish_reduction(Call& call, const Tensor& reduced, const Ints& axes);

// statistics.cpp
Tensor vector_norm(const Tensor& x, double order, const Ints& axes);
Tensor variance(const Tensor& x, const Tensor& mean, const Ints& axes, double correction);

// matmul.cpp
Tensor matmul(const Tensor& a, const Tensor& b);
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

// norm.cpp
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon);

// resize.cpp. Keys's cubic convolution kernel.
Tensor cubic_weight(const Tensor& distance, double sharpness);

// selection.cpp. The flat positions of the true elements, in order.
Tensor true_positions(Call& call, const Tensor& mask);
// For each axis of `mask`, the indices of its true elements.
Tensors true_indices(Call& call, const Tensor& mask);

// sort.cpp
std::pair<Tensor, Tensor> sort(const Tensor& x, int axis, bool descending = false);
// How many of the last axis's entries come before each value. Leading axes, if any, are `values`'s.
Tensor search_sorted(const Tensor& sorted, const Tensor& values, bool right);

}  // namespace ingot::frontend

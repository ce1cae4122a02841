// A matmul or a convolution, as the tensor-core kernels see it.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/cuda/compile/tactic.h"

namespace ingot::cuda::gemm {

// Each pair is {y, x}.
struct Window {
  std::array<int64_t, 2> size;
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> dilation;
  std::array<int64_t, 2> pad;
};

// Operands are contiguous along their last axis, and every row of them starts on 16 bytes.
struct Problem {
  std::vector<Action> preparation;  // what must run first to give the operands that form

  TensorRef activations;  // [batch..., rows, depth], or with a window [images, y, x, channels]
  TensorRef weights;      // [batch..., columns, depth], the depth being taps by channels
  std::optional<Window> window;
  // The last so many channels must be read as zeros. Zero weights would not do: a NaN survives
  // them.
  int64_t foreign_channels = 0;

  ScalarProgram epilogue;                  // never empty
  std::vector<TensorRef> epilogue_inputs;  // of the result's shape
  TensorRef result;                        // [batch..., rows..., columns]

  // See kernels/gemm/moments.cuh. The totals of those read are the epilogue's last two inputs, and
  // come after `epilogue_inputs`.
  std::optional<TensorRef> read_moments;
  std::optional<TensorRef> written_moments;  // of the result

  DType dtype() const { return activations.dtype; }
  DType sum_dtype() const { return is_float(dtype()) ? DType::kFloat32 : DType::kInt32; }
  Shape batch_shape() const { return {weights.shape.begin(), weights.shape.end() - 2}; }
  Size batch() const { return element_count(batch_shape()); }
  Size rows() const;  // of one matrix of the batch
  const Size& columns() const { return weights.size(-2); }
  const Size& depth() const { return weights.size(-1); }
  const Size& channels() const { return activations.size(-1); }
  int64_t taps() const { return window ? window->size[0] * window->size[1] : 1; }

  // The least time that moving the operands allows, at the sizes' hints.
  double memory_seconds(const Target& target) const;
};

// None where the tensor cores cannot or may not do the work.
std::optional<Problem> as_problem(const Operation& operation, const TacticContext& context);

bool is_dense_constant(const TensorRef& tensor);
// A dense constant with each axis grown to `shape` by zeros, as a new constant.
TensorRef padded_constant(const TensorRef& weights, const Ints& shape);

// A grid's second extent: one, or beyond what can be launched where the rows overflow an int.
Size row_limit_guard(const Size& rows);

}  // namespace ingot::cuda::gemm

#include "backends/cuda/compile/library/library_call.h"

namespace ingot::cuda {
namespace {

constexpr int kBiasAlignmentBytes = 16;

// The tensor as [batch, rows, columns]. Without `is_batched`, its leading axes join the rows.
std::optional<TensorRef> as_matrices(const TensorRef& tensor, bool is_batched) {
  const Size leading = element_count(Shape(tensor.shape.begin(), tensor.shape.end() - 2));
  return tensor.reshaped(is_batched ? Shape{leading, tensor.size(-2), tensor.size(-1)}
                                    : Shape{1, leading * tensor.size(-2), tensor.size(-1)});
}

bool is_contiguous_along(const std::optional<TensorRef>& matrices, int inner) {
  const int outer = 3 - inner;
  return matrices && (matrices->size(inner) == 1 || matrices->stride(inner) == 1) &&
         (matrices->size(outer) == 1 ||
          known_less_equal(matrices->size(inner), matrices->stride(outer)));
}

}  // namespace

void offer_matmul(const Operation& operation, const TacticContext& context,
                  std::vector<Tactic>& tactics) {
  if (operation.inputs[0].size(-1).range().min < 1) return;  // cuBLASLt refuses an empty sum
  const bool is_batched = operation.inputs[1].rank() > 2;
  const auto is_row_major = [&](const TensorRef& tensor) {
    return is_contiguous_along(as_matrices(tensor, is_batched), 2);
  };
  const auto matrices = [&](const TensorRef& tensor) {
    return as_matrices(tensor, is_batched).value();
  };

  LibraryCall call(kMatMulStep, operation, context);
  std::vector<TensorRef> inputs;
  for (const TensorRef& factor : {operation.inputs[0], operation.inputs[1]}) {
    const bool is_usable =
        is_row_major(factor) || is_contiguous_along(as_matrices(factor, is_batched), 1);
    inputs.push_back(matrices(call.readable(factor, is_usable)));
  }
  const TensorRef& output = operation.outputs[0];
  const EpilogueSplit epilogue = split_epilogue(operation, output.rank() - 1, /*fuses=*/true);
  if (epilogue.bias) {
    TensorRef bias = *epilogue.bias;
    bias.strides = {bias.stride(-1)};
    bias.shape = {output.size(-1)};
    const int64_t alignment = kBiasAlignmentBytes / size_of(bias.dtype);
    inputs.push_back(call.readable(bias, bias.is_dense({}) && bias.is_aligned(alignment)));
  }
  if (epilogue.residual) {
    inputs.push_back(matrices(call.readable(*epilogue.residual, is_row_major(*epilogue.residual))));
  }
  const TensorRef result = matrices(call.writable(epilogue, is_row_major(output)));
  call.offer("cublaslt", inputs, result, suggestion_count(operation, *context.options),
             /*always_works=*/true, tactics);
}

}  // namespace ingot::cuda

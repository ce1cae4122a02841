#include "backends/cuda/compile/gemm/problem.h"

#include <algorithm>

#include "compiler/ir/builder.h"

namespace ingot::cuda::gemm {
namespace {

const Ints kToChannelsLast = {0, 2, 3, 1};

int64_t elements_per_chunk(DType dtype) {
  return 16 / size_of(dtype);
}

bool has_aligned_rows(const TensorRef& tensor) {
  const int64_t chunk = elements_per_chunk(tensor.dtype);
  for (int axis = 0; axis + 1 < tensor.rank(); ++axis) {
    if (tensor.size(axis) != 1 && !is_multiple_of(tensor.stride(axis), chunk)) return false;
  }
  return tensor.stride(-1) == 1 && is_multiple_of(tensor.size(-1), chunk) &&
         is_multiple_of(tensor.offset, chunk);
}

// A dense copy, grown to `shape` by zeros.
TensorRef staged(Problem& problem, const TensorRef& tensor, const Shape& shape, Sizes before = {}) {
  if (before.empty() && is_dense_constant(tensor)) {
    return padded_constant(tensor, hints(shape));
  }
  TensorRef copy = temporary(tensor.dtype, shape);
  if (before.empty() && shape == tensor.shape) {
    problem.preparation.emplace_back(Operation::copy(tensor, copy));
  } else {
    before.resize(shape.size());
    problem.preparation.emplace_back(
        Operation{Op::kPad,
                  Attributes().set(attr::kBefore, before).set(attr::kFill, 0),
                  {},
                  {tensor},
                  {copy}});
  }
  return copy;
}

TensorRef with_aligned_rows(Problem& problem, const TensorRef& tensor) {
  if (has_aligned_rows(tensor)) return tensor;
  Shape shape = tensor.shape;
  shape.back() = round_up(shape.back(), elements_per_chunk(tensor.dtype));
  return staged(problem, tensor, shape);
}

// [first axes as one, the rest as one]
TensorRef as_matrix(Problem& problem, const TensorRef& tensor, int row_axes) {
  const auto split = tensor.shape.begin() + row_axes;
  const Shape shape = {element_count({tensor.shape.begin(), split}),
                       element_count({split, tensor.shape.end()})};
  const std::optional<TensorRef> view = tensor.reshaped(shape);
  return with_aligned_rows(problem,
                           view ? *view : *staged(problem, tensor, tensor.shape).reshaped(shape));
}

void take_matmul(Problem& problem, const TensorRef& a, const TensorRef& b) {
  problem.activations =
      b.rank() == 2 ? as_matrix(problem, a, a.rank() - 1) : with_aligned_rows(problem, a);
  problem.weights = with_aligned_rows(problem, b);
}

// Whether the windows neither overlap nor leave the image.
bool tiles_image(const Window& window, const TensorRef& image, const TensorRef& result) {
  for (int i = 0; i < 2; ++i) {
    const Size reach = (result.size(1 + i) - 1) * window.stride[i] + window.size[i];
    if (window.size[i] != window.stride[i] || window.dilation[i] != 1 || window.pad[i] != 0 ||
        !known_less_equal(reach, image.size(1 + i))) {
      return false;
    }
  }
  return true;
}

void take_patches(Problem& problem, const TensorRef& image, const TensorRef& weights,
                  const Window& window) {
  TensorRef patches = image;
  patches.shape = {image.size(0),  problem.result.size(1), problem.result.size(2),
                   window.size[0], window.size[1],         image.size(3)};
  patches.strides = {image.stride(0),
                     image.stride(1) * window.size[0],
                     image.stride(2) * window.size[1],
                     image.stride(1),
                     image.stride(2),
                     image.stride(3)};
  problem.activations = as_matrix(problem, patches, 3);
  problem.weights = as_matrix(problem, weights, 1);
}

// A picture's three channels are too few to load by themselves. With the image padded, each row of
// a window is contiguous, and can pass for the channels of one pixel of a view that overlaps
// itself.
void take_thin_image(Problem& problem, const TensorRef& image, const TensorRef& weights,
                     const Window& window) {
  const int64_t chunk = elements_per_chunk(image.dtype);
  int64_t channels = image.size(3).value();
  while (channels * window.stride[1] % chunk != 0) ++channels;
  int64_t width = window.size[1];
  while (width * channels % (2 * chunk) != 0) ++width;

  const Size& out_width = problem.result.size(2);
  const Size reach = (out_width - 1) * window.stride[1] + width;
  const Size padded_width = round_up(max(reach, image.size(2) + window.pad[1]), chunk);
  TensorRef rows = staged(problem, image, {image.size(0), image.size(1), padded_width, channels},
                          {0, 0, window.pad[1], 0});
  rows.shape[2] = out_width;
  rows.shape[3] = width * channels;
  rows.strides[2] = window.stride[1] * channels;

  problem.activations = rows;
  if (is_float(image.dtype)) problem.foreign_channels = (width - window.size[1]) * channels;
  problem.weights = as_matrix(
      problem, staged(problem, weights, {weights.size(0), window.size[0], width, channels}), 1);
  problem.window = {
      {window.size[0], 1}, {window.stride[0], 1}, {window.dilation[0], 1}, {window.pad[0], 0}};
}

void take_conv(Problem& problem, const Operation& conv) {
  const TensorRef image = conv.inputs[0].permuted(kToChannelsLast);
  const TensorRef& weights = conv.inputs[1];
  const auto pair = [&](Key<Ints> key) { return std::array{conv.get(key)[0], conv.get(key)[1]}; };
  const Window window{{weights.size(1).value(), weights.size(2).value()},
                      pair(attr::kStrides),
                      pair(attr::kDilations),
                      pair(attr::kPadBefore)};
  const bool is_thin = image.size(3).value() < elements_per_chunk(image.dtype);
  const bool is_pointwise = window.size == std::array<int64_t, 2>{1, 1};

  if ((is_thin || is_pointwise) && tiles_image(window, image, problem.result)) {
    take_patches(problem, image, weights, window);
  } else if (is_thin && window.dilation[1] == 1 && window.pad[1] >= 0) {
    take_thin_image(problem, image, weights, window);
  } else {
    problem.activations = with_aligned_rows(problem, image);
    problem.weights = as_matrix(problem, with_aligned_rows(problem, weights), 1);
    problem.window = window;
  }
}

}  // namespace

Size Problem::rows() const {
  return element_count({result.shape.begin() + weights.rank() - 2, result.shape.end() - 1});
}

double Problem::memory_seconds(const Target& target) const {
  const auto bytes = [](const TensorRef& tensor) {
    return static_cast<double>(
               std::min(element_count(tensor.shape).hint(), tensor.extent().hint())) *
           size_of(tensor.dtype);
  };
  double total = bytes(activations) + bytes(weights) + bytes(result);
  for (const TensorRef& input : epilogue_inputs) total += bytes(input);
  return total / target.bytes_per_second;
}

std::optional<Problem> as_problem(const Operation& operation, const TacticContext& context) {
  const bool is_conv = operation.op == Op::kConv;
  if (!is_conv && operation.op != Op::kMatMul) return std::nullopt;
  const TensorRef& weights = operation.inputs[1];
  const bool allows_tf32 =
      weights.dtype == DType::kFloat32 && context.options->precision == Precision::kTf32;
  const bool has_integers = is_integer_product(operation.inputs[0].dtype, weights.dtype);
  if (context.target.architecture < 80 ||
      !(is_half(weights.dtype) || allows_tf32 || has_integers)) {
    return std::nullopt;
  }
  if (is_conv && (weights.rank() != 4 || operation.get(attr::kGroups) != 1 ||
                  !is_static(weights.shape) || !operation.inputs[0].size(1).is_constant())) {
    return std::nullopt;
  }
  if (element_count(weights.shape).hint() == 0 || element_count(operation.inputs[0].shape) == 0) {
    return std::nullopt;
  }

  Problem problem;
  const Ints axes = is_conv ? kToChannelsLast : identity_order(operation.outputs[0].rank());
  problem.result = operation.outputs[0].permuted(axes);
  problem.epilogue =
      operation.program.empty() ? ScalarProgram::identity(problem.result.dtype) : operation.program;
  for (size_t i = 2; i < operation.inputs.size(); ++i) {
    problem.epilogue_inputs.push_back(operation.inputs[i].permuted(axes));
  }
  if (is_conv) {
    take_conv(problem, operation);
  } else {
    take_matmul(problem, operation.inputs[0], weights);
  }
  return problem;
}

bool is_dense_constant(const TensorRef& tensor) {
  return tensor.is_constant() && is_static(tensor.shape) && tensor.offset.is_constant() &&
         tensor.is_dense({});
}

TensorRef padded_constant(const TensorRef& weights, const Ints& shape) {
  const std::shared_ptr<Constant> padded = allocate_constant(weights.dtype, shape);
  const Ints from = hints(weights.shape);
  const int64_t row_bytes = from.back() * size_of(weights.dtype);
  const std::byte* source =
      weights.buffer->constant->data() + weights.offset.value() * size_of(weights.dtype);
  const int64_t rows = element_count(weights.shape).value() / from.back();
  for (int64_t row = 0; row < rows; ++row) {
    int64_t offset = 0;
    int64_t stride = shape.back() * size_of(weights.dtype);
    for (int64_t axis = weights.rank() - 2, rest = row; axis >= 0; rest /= from[axis--]) {
      offset += rest % from[axis] * stride;
      stride *= shape[axis];
    }
    std::memcpy(padded->storage.get() + offset, source + row * row_bytes, row_bytes);
  }
  return constant_tensor(padded);
}

Size row_limit_guard(const Size& rows) {
  constexpr int64_t kMostRows = (int64_t{1} << 31) - (1 << 20);
  return min(floor_div(rows, kMostRows), 1) * 65535 + 1;
}

}  // namespace ingot::cuda::gemm

#include "backends/cuda/compile/library/library_call.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/compile/steps.h"
#include "backends/cuda/run/library/plan.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kDefaultWorkspace = int64_t{256} << 20;
constexpr double kCallSeconds = 6e-6;
constexpr double kMapSeconds = 2e-6;
constexpr double kShareOfPeak = 0.6;
constexpr double kFloatFlopsPerMultiprocessor = 300e9;

bool is_external(const TensorRef& tensor) {
  return tensor.buffer->storage == Storage::kInput || tensor.buffer->storage == Storage::kOutput;
}

int64_t bytes_of(const TensorRef& tensor) {
  return std::min(element_count(tensor.shape).hint(), tensor.extent().hint()) *
         size_of(tensor.dtype);
}

}  // namespace

LibraryCall::LibraryCall(const char* kernel, const Operation& operation,
                         const TacticContext& context)
    : settings{.allows_tf32 = context.options->precision == Precision::kTf32},
      kernel_(kernel),
      operation_(operation),
      context_(context) {}

TensorRef LibraryCall::scratch(DType dtype, const Shape& shape, const Ints& order) {
  TensorRef tensor = temporary(dtype, shape, order);
  scratch_bytes_ += bytes_of(tensor);
  return tensor;
}

TensorRef LibraryCall::readable(const TensorRef& tensor, bool is_usable, const Ints& order) {
  if (is_usable && !is_external(tensor)) return tensor;
  TensorRef copy = scratch(tensor.dtype, tensor.shape, order);
  before_.push_back(Operation::copy(tensor, copy));
  return copy;
}

TensorRef LibraryCall::writable(const EpilogueSplit& epilogue, bool is_usable, const Ints& order) {
  settings.has_bias = epilogue.bias.has_value();
  settings.has_residual = epilogue.residual.has_value();
  settings.has_relu = epilogue.has_relu;
  const TensorRef& output = operation_.outputs[0];
  if (epilogue.rest.empty() && is_usable && !is_external(output)) return output;

  TensorRef result = scratch(operation_.inputs[0].dtype, output.shape, order);
  Operation& map = after_.emplace_back(Operation::copy(result, output));
  if (!epilogue.rest.empty()) map.program = epilogue.rest;
  map.inputs.insert(map.inputs.end(), epilogue.rest_inputs.begin(), epilogue.rest_inputs.end());
  return result;
}

double LibraryCall::estimate() const {
  const Target& target = context_.target;
  double peak = target.half_flops_per_second;
  if (operation_.inputs[0].dtype == DType::kFloat32) {
    const bool is_tf32 = settings.allows_tf32 != 0 && target.architecture >= 80;
    peak = is_tf32 ? peak / 2 : kFloatFlopsPerMultiprocessor * target.multiprocessors;
  }
  int64_t bytes = 2 * scratch_bytes_ + bytes_of(operation_.outputs[0]);
  for (const TensorRef& input : operation_.inputs) bytes += bytes_of(input);
  return kCallSeconds + kMapSeconds * (before_.size() + after_.size()) +
         operation_.flops().hint() / (kShareOfPeak * peak) + bytes / target.bytes_per_second;
}

void LibraryCall::offer(const std::string& name, const std::vector<TensorRef>& inputs,
                        const TensorRef& output, int count, bool always_works,
                        std::vector<Tactic>& tactics) const {
  const int64_t limit = context_.options->workspace_size;
  LibrarySettings chosen = settings;
  chosen.workspace_limit =
      limit < 0 ? kDefaultWorkspace : std::max<int64_t>(limit - scratch_bytes_, 0);
  for (; chosen.choice < count; ++chosen.choice) {
    Tactic& tactic = tactics.emplace_back();
    tactic.name = fmt::format("{}_{}", name, chosen.choice);
    tactic.actions.assign(before_.begin(), before_.end());
    tactic.actions.emplace_back(library_step(kernel_, chosen, inputs, output));
    tactic.actions.insert(tactic.actions.end(), after_.begin(), after_.end());
    tactic.estimated_seconds = always_works && chosen.choice == 0 ? estimate() : INFINITY;
  }
}

int suggestion_count(const Operation& operation, const CompileOptions& options) {
  constexpr int kByLevel[] = {1, 1, 1, 2, 4, 8};
  // Full float32 is where the libraries are most likely to win.
  const int factor = operation.inputs[0].dtype == DType::kFloat32 ? 2 : 1;
  return factor * kByLevel[std::clamp(options.optimization_level, 0, 5)];
}

void add_library_tactics(const Operation& operation, const TacticContext& context,
                         std::vector<Tactic>& tactics) {
  if (operation.op != Op::kMatMul && operation.op != Op::kConv && operation.op != Op::kAttention) {
    return;
  }
  const DType dtype = operation.inputs[0].dtype;
  const bool has_dtype = dtype == DType::kFloat16 || dtype == DType::kFloat32 ||
                         (dtype == DType::kBFloat16 && context.target.architecture >= 80);
  if (!has_dtype || operation.inputs[1].dtype != dtype || operation.flops().hint() == 0) return;
  if (cublas_version() != 0) {
    if (operation.op == Op::kMatMul) offer_matmul(operation, context, tactics);
    if (operation.op == Op::kConv) offer_unfolded_conv(operation, context, tactics);
  }
  if (operation.op != Op::kMatMul && cudnn_version() != 0) {
    (operation.op == Op::kConv ? offer_conv : offer_fused_attention)(operation, context, tactics);
  }
}

}  // namespace ingot::cuda

#include "backends/cuda/compile/tuner/operands.h"

#include <algorithm>

#include "backends/cuda/compile/decode/tactics.h"
#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/compile/steps.h"
#include "compiler/error.h"
#include "compiler/lower/strides.h"

namespace ingot::cuda {
namespace {

constexpr size_t kMarginBytes = 1024;

// The bound on an input's values if they are indices, and otherwise zero.
int64_t index_limit(const Operation& operation, int position, const TrialSizes& sizes) {
  const bool is_indexed = operation.op == Op::kGather || operation.op == Op::kScatter;
  if (!is_indexed || position < 1 || position >= operation.own_input_count()) return 0;
  const TensorRef& data = operation.op == Op::kGather ? operation.inputs[0] : operation.outputs[0];
  return std::max<int64_t>(sizes(data.size(position - 1)), 1);
}

}  // namespace

Operands::Operands(Bench& bench, const Operation& operation, TrialSizes sizes)
    : bench_(&bench), operation_(&operation), sizes_(std::move(sizes)) {
  for (const TensorRef& output : operation.outputs) place(output.buffer);
  for (int i = 0; i < operation.inputs.size(); ++i) fill(operation.inputs[i], i);
}

Placed Operands::place(const BufferPtr& buffer) {
  if (const auto known = placed_.find(buffer); known != placed_.end()) return known->second;
  const size_t margin = bench_->is_sanitized() ? 0 : kMarginBytes;
  const size_t bytes = std::max<int64_t>(value(buffer->bytes), 0) + margin;
  const Placed placed = {bench_->allocate(bytes), bytes};
  bench_->poison(placed.data, placed.bytes);
  if (buffer->storage == Storage::kConstant) {
    bench_->upload(buffer->constant->data(), placed.data, buffer->constant->byte_count());
  }
  return placed_[buffer] = placed;
}

void Operands::fill(const TensorRef& tensor, int position) {
  std::byte* buffer = place(tensor.buffer).data;
  if (tensor.is_constant() || value(element_count(tensor.shape)) == 0) return;
  TuningJob job = {.task = TuningJob::kFillRandom,
                   .dtype = static_cast<int>(tensor.dtype),
                   .data = buffer + value(tensor.offset) * size_of(tensor.dtype),
                   .count = value(tensor.extent()),
                   .seed = static_cast<unsigned>(position + 2),
                   .lowest = 1,  // they may be divisors
                   .limit = 6};
  if (is_integer(tensor.dtype) && size_of(tensor.dtype) == 1 &&
      !needs_error_word(operation_->program)) {
    job.lowest = tensor.dtype == DType::kInt8 ? -128 : 0;
    job.limit = job.lowest + 256;
  }
  if (const int64_t limit = index_limit(*operation_, position, sizes_)) {
    job.lowest = 0;
    job.limit = limit;
    // Which of two updates to one element wins is not defined.
    if (operation_->op == Op::kScatter) job.task = TuningJob::kFillAscending;
  }
  if (const std::optional<Range> bounds = decode::typical_key_bounds(*operation_, position)) {
    job.lowest = bounds->min;
    job.limit = bounds->max + 1;
  }
  bench_->run(job);
}

void Operands::reset_outputs() {
  for (const TensorRef& output : operation_->outputs) {
    const Placed placed = place(output.buffer);
    bench_->poison(placed.data, placed.bytes);
    const auto number = static_cast<int>(&output - operation_->outputs.data());
    if (number < updated_count(operation_->op, operation_->attributes)) fill(output, -1 - number);
    for (int i = 0; i < operation_->inputs.size(); ++i) {
      if (operation_->inputs[i].buffer == output.buffer) fill(operation_->inputs[i], i);
    }
  }
}

void Operands::arrange_cache() {
  bench_->evict_l2();
  for (const auto& [buffer, placed] : placed_) {
    if (buffer->storage != Storage::kConstant && placed.bytes < bench_->device().l2_bytes) {
      bench_->pull_into_l2(placed.data, placed.bytes);
    }
  }
}

BoundSteps::BoundSteps(Bench& bench, Operands operands, const std::vector<Step>& steps)
    : bench_(bench), operands_(std::move(operands)), steps_(steps) {
  add_round({});
}

std::span<const Kernel> BoundSteps::repeated(size_t rounds) {
  // Copies can take turns once they are too many for L2 to hold.
  std::vector<Copies> copies(1);
  size_t copied_bytes = 0;
  for (size_t round = 1; round < rounds; ++round) {
    if (copied_bytes < bench_.device().l2_bytes) {
      for (const auto& [buffer, data] : copies.emplace_back(copy_constants())) {
        copied_bytes += buffer->constant->byte_count();
      }
    }
    add_round(copies[round % copies.size()]);
  }
  return kernels_;
}

BoundSteps::Copies BoundSteps::copy_constants() {
  Copies copies;
  for (const Step& step : steps_) {
    for (const TensorRef& input : step.inputs) {
      if (!input.is_constant() || copies.contains(input.buffer)) continue;
      const Placed original = operands_.place(input.buffer);
      if (original.bytes > 2 * bench_.device().l2_bytes) continue;  // it evicts itself
      std::byte* copy = copies[input.buffer] = bench_.allocate(original.bytes);
      bench_.copy(original.data, copy, original.bytes);
    }
  }
  return copies;
}

void BoundSteps::add_round(const Copies& copies) {
  for (const Step& step : steps_) {
    Kernel kernel = {step.label.c_str(), step.attributes.get(kSettingsKey),
                     add_tensors(step.inputs, copies), add_tensors(step.outputs, copies),
                     add_sizes(step.attributes.get(kSizesKey))};
    raise_if_failed(kernel.parse(step.kernel.c_str()));
    if (kernel.kind == KernelKind::kLaunch) {
      kernel.function = load(step.attributes.get(kCodeKey), kernel.shared_bytes());
    }
    kernels_.push_back(kernel);
  }
}

std::span<const uint32_t> BoundSteps::add_tensors(const std::vector<TensorRef>& tensors,
                                                  const Copies& copies) {
  std::vector<uint32_t>& indices = indices_.emplace_back();
  for (const TensorRef& tensor : tensors) {
    const auto copy = copies.find(tensor.buffer);
    std::byte* buffer = copy != copies.end() ? copy->second : operands_.place(tensor.buffer).data;
    expect(tensor.rank() <= kMaxRank, "a tensor within the limit on axes");
    indices.push_back(tensors_.size());
    TensorView& view = tensors_.emplace_back(
        TensorView{buffer + operands_.value(tensor.offset) * size_of(tensor.dtype), tensor.dtype,
                   tensor.rank()});
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      view.shape[axis] = operands_.value(tensor.shape[axis]);
      view.strides[axis] = operands_.value(tensor.strides[axis]);
    }
  }
  return indices;
}

std::span<const uint32_t> BoundSteps::add_sizes(const Sizes& sizes) {
  std::vector<uint32_t>& indices = indices_.emplace_back();
  for (const Size& size : sizes) {
    indices.push_back(sizes_.size());
    sizes_.push_back(operands_.value(size));
  }
  return indices;
}

CUfunction BoundSteps::load(const ConstantPtr& cubin, int64_t shared_bytes) {
  const auto [entry, is_new] = code_.try_emplace(cubin);
  if (is_new) {
    raise_if_failed(
        entry->second.load(bench_.device(), {cubin->data(), cubin->byte_count()}, shared_bytes));
  }
  return entry->second.function();
}

}  // namespace ingot::cuda

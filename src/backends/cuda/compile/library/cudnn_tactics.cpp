#include <algorithm>

#include "backends/cuda/compile/layout_rules.h"
#include "backends/cuda/compile/library/library_call.h"
#include "compiler/ir/builder.h"

namespace ingot::cuda {
namespace {

constexpr int kAlignmentBytes = 16;
constexpr int64_t kMaxHeadSize = 128;

bool starts_aligned(const TensorRef& tensor) {
  return is_multiple_of(tensor.offset * size_of(tensor.dtype), kAlignmentBytes);
}

// cuDNN works out the result's size from the padding on both sides. False if none gives it.
bool describe_window(const Operation& conv, LibrarySettings& settings) {
  const TensorRef& x = conv.inputs[0];
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    const int64_t stride = settings.strides[axis] = conv.get(attr::kStrides)[axis];
    const int64_t dilation = settings.dilations[axis] = conv.get(attr::kDilations)[axis];
    const int64_t before = settings.pad_before[axis] = conv.get(attr::kPadBefore)[axis];
    const Size reach = (conv.inputs[1].size(axis + 1) - 1) * dilation + 1;
    const Size& length = x.size(axis + 2);
    const Size& count = conv.outputs[0].size(axis + 2);
    const auto gives_count = [&](int64_t after) {
      return floor_div(length + before + after - reach, stride) + 1 == count;
    };
    const int64_t least = ((count - 1) * stride + reach - length - before).hint();
    settings.pad_after[axis] = gives_count(before) ? before : std::max<int64_t>(least, 0);
    if (before < 0 || !gives_count(settings.pad_after[axis])) return false;
  }
  return true;
}

void offer_conv_with(const EpilogueSplit& epilogue, int count, const Operation& operation,
                     const TacticContext& context, std::vector<Tactic>& tactics) {
  LibraryCall call(kConvStep, operation, context);
  if (!describe_window(operation, call.settings)) return;
  const TensorRef& output = operation.outputs[0];
  const Ints order = channels_last(output.rank());
  const auto is_usable = [&](const TensorRef& tensor) {
    return tensor.is_dense(order) && starts_aligned(tensor);
  };

  std::vector<TensorRef> tensors = {operation.inputs[0],
                                    operation.inputs[1].permuted(inverse_permutation(order))};
  if (epilogue.bias) {
    TensorRef& bias = tensors.emplace_back(*epilogue.bias);
    bias.shape.assign(output.rank(), 1);
    bias.shape[1] = output.size(1);
  }
  if (epilogue.residual) tensors.push_back(*epilogue.residual);
  for (TensorRef& tensor : tensors) tensor = call.readable(tensor, is_usable(tensor), order);
  const TensorRef result = call.writable(epilogue, is_usable(output), order);
  call.offer(epilogue.bias ? "cudnn_fused" : "cudnn", tensors, result, count,
             /*always_works=*/!epilogue.bias, tactics);
}

bool suits_fused_attention(const Operation& operation, const Target& target) {
  const TensorRef& q = operation.inputs[0];
  const TensorRef& v = operation.inputs[2];
  // cuDNN compiles a kernel for each shape. With a mask, a row could be empty.
  if (!is_static(q.shape) || !is_static(v.shape) || operation.inputs.size() != 3) return false;
  const int64_t head_size = q.size(3).value();
  return is_half(q.dtype) && target.architecture >= 80 && operation.program.empty() &&
         v.size(3) == head_size && head_size % 8 == 0 && head_size <= kMaxHeadSize &&
         q.size(2) != 1 && v.size(2) != 1;
}

}  // namespace

void offer_conv(const Operation& operation, const TacticContext& context,
                std::vector<Tactic>& tactics) {
  const Shape& image = operation.inputs[0].shape;
  const auto may_be_empty = [](const Size& size) { return size.range().min < 1; };
  if (std::any_of(image.begin() + 1, image.end(), may_be_empty)) return;

  const int count = suggestion_count(operation, *context.options);
  const EpilogueSplit fused = split_epilogue(operation, 1, /*fuses=*/true);
  if (fused.bias) offer_conv_with(fused, count, operation, context, tactics);
  // Some engines, such as Winograd's, fuse nothing.
  offer_conv_with(split_epilogue(operation, 1, /*fuses=*/false),
                  fused.bias ? (count + 1) / 2 : count, operation, context, tactics);
}

void offer_fused_attention(const Operation& operation, const TacticContext& context,
                           std::vector<Tactic>& tactics) {
  if (!suits_fused_attention(operation, context.target)) return;
  const auto is_usable = [](const TensorRef& tensor) {
    for (int axis = 0; axis < 3; ++axis) {
      if (tensor.size(axis) != 1 && tensor.stride(axis) == 0) return false;
    }
    return tensor.stride(3) == 1 && tensor.is_aligned(kAlignmentBytes / size_of(tensor.dtype));
  };
  LibraryCall call(kAttentionStep, operation, context);
  call.settings.is_causal = operation.get(attr::kCausal);
  call.settings.scale = operation.get(attr::kScale);
  std::vector<TensorRef> inputs = operation.inputs;
  for (TensorRef& input : inputs) input = call.readable(input, is_usable(input));
  const TensorRef result = call.writable({}, is_usable(operation.outputs[0]));
  call.offer("cudnn_attention", inputs, result, 1, /*always_works=*/false, tactics);
}

}  // namespace ingot::cuda

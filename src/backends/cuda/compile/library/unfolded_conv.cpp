// A convolution as a cuBLASLt product over its patches. On small images in float32 that beats
// cuDNN several times over, because cuBLASLt splits the long sums among the multiprocessors.
#include <algorithm>

#include "backends/cuda/compile/layout_rules.h"
#include "backends/cuda/compile/library/library_call.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kMaxPatchBytes = int64_t{32} << 20;  // beyond this, writing them costs too much
constexpr double kCopySeconds = 2e-6;

// The channels-last image with the zeros round it that the taps reach.
TensorRef padded(const TensorRef& image, const Operation& conv, std::vector<Action>& actions) {
  Shape shape = image.shape;
  Sizes before(image.rank(), 0);
  for (int axis = 1; axis < image.rank() - 1; ++axis) {
    before[axis] = conv.get(attr::kPadBefore)[axis - 1];
    const Size last_tap =
        (conv.outputs[0].size(axis + 1) - 1) * conv.get(attr::kStrides)[axis - 1] +
        (conv.inputs[1].size(axis) - 1) * conv.get(attr::kDilations)[axis - 1];
    shape[axis] = max(shape[axis] + before[axis], last_tap + 1);
  }
  if (shape == image.shape) return image;
  Operation pad = {.op = Op::kPad, .inputs = {image}, .outputs = {temporary(image.dtype, shape)}};
  pad.attributes.set(attr::kBefore, std::move(before)).set(attr::kFill, 0.0);
  actions.emplace_back(pad);
  return pad.outputs[0];
}

// [N, positions..., taps..., C]
TensorRef patches_of(const TensorRef& image, const Operation& conv) {
  TensorRef patches = image;
  for (int axis = 1; axis < image.rank() - 1; ++axis) {
    patches.shape[axis] = conv.outputs[0].size(axis + 1);
    patches.strides[axis] = image.stride(axis) * conv.get(attr::kStrides)[axis - 1];
    patches.shape.insert(patches.shape.end() - 1, conv.inputs[1].size(axis));
    patches.strides.insert(patches.strides.end() - 1,
                           image.stride(axis) * conv.get(attr::kDilations)[axis - 1]);
  }
  return patches;
}

}  // namespace

void offer_unfolded_conv(const Operation& operation, const TacticContext& context,
                         std::vector<Tactic>& tactics) {
  const TensorRef& weight = operation.inputs[1];
  const Ints& pad_before = operation.get(attr::kPadBefore);
  const Size depth = element_count(Shape(weight.shape.begin() + 1, weight.shape.end()));
  const std::optional<TensorRef> filters = weight.reshaped({weight.size(0), depth});
  if (weight.dtype != DType::kFloat32 || operation.get(attr::kGroups) != 1 || !filters ||
      *std::min_element(pad_before.begin(), pad_before.end()) < 0) {
    return;
  }

  const Ints order = channels_last(weight.rank());
  Operation product = {.op = Op::kMatMul, .program = operation.program};
  product.outputs = {operation.outputs[0].permuted(order)};
  Shape rows = product.outputs[0].shape;
  rows.back() = depth;

  std::vector<Action> unfolding;
  const TensorRef patches =
      patches_of(padded(operation.inputs[0].permuted(order), operation, unfolding), operation);
  std::optional<TensorRef> matrix = patches.reshaped(rows);
  if (!matrix) {
    const TensorRef dense = temporary(patches.dtype, patches.shape);
    if (dense.buffer->bytes.hint() > kMaxPatchBytes) return;
    unfolding.emplace_back(Operation::copy(patches, dense));
    matrix = dense.reshaped(rows);
  }
  if (!matrix) return;
  product.inputs = {*matrix, *filters};
  for (size_t i = 2; i < operation.inputs.size(); ++i) {
    product.inputs.push_back(operation.inputs[i].permuted(order));
  }

  std::vector<Tactic> products;
  offer_matmul(product, context, products);
  for (Tactic& tactic : products) {
    tactic.actions.insert(tactic.actions.begin(), unfolding.begin(), unfolding.end());
    tactic.estimated_seconds += kCopySeconds * static_cast<double>(unfolding.size());
    tactics.push_back(std::move(tactic));
  }
}

}  // namespace ingot::cuda

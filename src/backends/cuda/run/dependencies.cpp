#include "backends/cuda/run/dependencies.h"

#include <numeric>

namespace ingot::cuda {
namespace {

// The table of ancestors grows with the square of this.
constexpr size_t kMaxStepsWithBranches = 8192;

// Every byte of a tensor lies less than `width` past its address plus some multiple of `pitch`.
struct Stripes {
  int64_t pitch = 0;
  int64_t width = 0;
};

Stripes stripes_of(const TensorView& tensor) {
  const int64_t element = size_of(tensor.dtype);
  Stripes stripes{0, element};
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 1) continue;
    if (tensor.strides[axis] == 1) {
      stripes.width += (tensor.shape[axis] - 1) * element;
    } else {
      stripes.pitch = std::gcd(stripes.pitch, tensor.strides[axis] * element);
    }
  }
  return stripes;
}

}  // namespace

bool may_overlap(const TensorView& a, const TensorView& b) {
  if (to_address(a.data) > to_address(b.data)) return may_overlap(b, a);
  const auto distance = static_cast<int64_t>(to_address(b.data) - to_address(a.data));
  if (distance >= extent_in_bytes(a) || b.element_count() == 0) return false;

  // The parts of a concatenation along channels interleave without touching.
  const Stripes first = stripes_of(a);
  const Stripes second = stripes_of(b);
  const int64_t pitch = std::gcd(first.pitch, second.pitch);
  if (pitch == 0) return true;
  const int64_t column = distance % pitch;
  return column < first.width || column + second.width > pitch;
}

Status Dependencies::allocate(const ingot_allocator& allocator) {
  branches_ &= kernels_.size() <= kMaxStepsWithBranches;
  words_ = branches_ ? (kernels_.size() + 63) / 64 : 0;
  INGOT_TRY(ancestors_.allocate(allocator, kernels_.size() * words_));
  for (uint64_t& word : ancestors_) word = 0;
  return found_.allocate(allocator, kernels_.size());
}

std::span<const uint32_t> Dependencies::of(uint32_t step) {
  size_t count = 0;
  for (uint32_t earlier = step; earlier-- > 0;) {
    if (kernels_[earlier].is_empty(bindings_)) continue;
    if (!branches_) {
      found_[count++] = earlier;
      break;
    }
    uint64_t* known = ancestors(step);
    const bool is_implied = (known[earlier / 64] >> (earlier % 64) & 1) != 0;
    if (is_implied || !conflict(kernels_[earlier], kernels_[step])) continue;
    found_[count++] = earlier;
    for (size_t word = 0; word < words_; ++word) known[word] |= ancestors(earlier)[word];
    known[earlier / 64] |= uint64_t{1} << (earlier % 64);
  }
  return {found_.data(), count};
}

bool Dependencies::conflict(const Kernel& earlier, const Kernel& later) const {
  const bool share_workspace =
      earlier.kind != KernelKind::kLaunch && later.kind != KernelKind::kLaunch;
  return share_workspace || any_overlap(earlier.outputs, later.inputs) ||
         any_overlap(earlier.inputs, later.outputs) || any_overlap(earlier.outputs, later.outputs);
}

bool Dependencies::any_overlap(std::span<const uint32_t> a, std::span<const uint32_t> b) const {
  for (const uint32_t first : a) {
    for (const uint32_t second : b) {
      if (may_overlap(bindings_.tensors[first], bindings_.tensors[second])) return true;
    }
  }
  return false;
}

}  // namespace ingot::cuda

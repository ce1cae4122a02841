#include "backends/cpu/run/fast/conv_window.h"

namespace ingot::cpu {
namespace {

// Keeps products of a window's numbers far from overflow.
constexpr int64_t kLimit = int64_t{1} << 20;

bool is_reasonable(const WindowAxis& axis) {
  return is_within(axis.taps - 1, kLimit) && is_within(axis.stride - 1, kLimit) &&
         is_within(axis.dilation - 1, kLimit) && axis.pad > -kLimit && axis.pad < kLimit;
}

}  // namespace

Status ConvWindow::read(const AttributesView& attributes) {
  const auto taps = attributes.integers("window");
  const auto strides = attributes.integers("strides");
  const auto dilations = attributes.integers("dilations");
  const auto pads = attributes.integers("pad_before");
  for (const auto& list : {taps, strides, dilations, pads}) {
    if (list.size() != kWindowAxes) return malformed_step();
  }
  int index = 0;
  for (WindowAxis* axis : {&depth, &height, &width}) {
    *axis = {taps[index], strides[index], dilations[index], pads[index]};
    if (!is_reasonable(*axis)) return malformed_step();
    ++index;
  }
  groups = attributes.integer("groups");
  return groups >= 1 ? Status() : malformed_step();
}

bool ConvWindow::suits(const Operands& operands) const {
  const TensorView& x = operands.input(0);
  const TensorView& weight = operands.input(1);
  const TensorView& result = operands.output();
  if (x.rank != kImageRank || weight.rank != 2 || result.rank != kImageRank) return false;
  const int64_t channels = x.shape[kChannelAxis];
  return x.shape[kBatchAxis] == result.shape[kBatchAxis] && channels % groups == 0 &&
         weight.shape[0] % groups == 0 && weight.shape[0] == result.shape[kChannelAxis] &&
         weight.shape[1] % taps() == 0 && weight.shape[1] / taps() == channels / groups;
}

}  // namespace ingot::cpu

#include "backends/cpu/run/fast/depthwise_filter.h"

#include <bit>

#include "backends/cpu/run/fast/panels.h"

namespace ingot::cpu {

Status DepthwiseFilter::prepare(const KernelSetup& setup) {
  INGOT_TRY(window_.read(setup.step.attributes()));
  const TensorView& weight = setup.typical.input(1);
  if (window_.depth.taps != 1 || window_.height.taps > kMaxDepthwiseLines ||
      !setup.is_constant(1) || weight.rank != 2) {
    return malformed_step();
  }
  const int64_t group_inputs = weight.shape[1] / window_.taps();
  const int64_t group_outputs = weight.shape[0] / window_.groups;
  if (!is_narrow_group(group_inputs, group_outputs)) return malformed_step();
  group_inputs_ = static_cast<int>(group_inputs);
  group_outputs_log2_ = std::countr_zero(static_cast<unsigned>(group_outputs));
  if (!has_shape(weight, {channels(), window_.taps() * group_inputs})) return malformed_step();

  convolve_ = INGOT_FOR_ISA(setup.isa, convolve_depthwise);
  const Packer packer(setup.isa);
  return packer.pack_weight(setup, 1, 1, packer.multiplier().lanes, weights_);
}

bool DepthwiseFilter::suits(const TensorView& image, const TensorView& result) {
  return image.rank == kImageRank && result.rank == kImageRank && has_widening_rows(image) &&
         image.shape[kBatchAxis] == result.shape[kBatchAxis] && image.shape[kDepthAxis] == 1 &&
         result.shape[kDepthAxis] == 1;
}

}  // namespace ingot::cpu

// An integer product of uint8 by constant int8, as a convolution: a matmul is one whose window is a
// single tap. See conv_window.h for the operands, except that each group of the image's channels is
// padded to whole words. With the attribute `left_offset`, the image's bytes are so much more than
// the numbers that they stand for.
#include "backends/cpu/run/fast/image_factors.h"
#include "backends/cpu/run/integer/byte_panels.h"
#include "backends/cpu/run/integer/epilogue.h"
#include "backends/cpu/run/integer/multiply.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

bool has_word_rows(const TensorView& image) {
  if (image.element_count() == 0) return true;
  for (int axis = 0; axis < kChannelAxis; ++axis) {
    if (image.shape[axis] != 1 && image.strides[axis] % kWordBytes != 0) return false;
  }
  return image.strides[kChannelAxis] == 1;
}

class IntegerConv final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    const AttributesView attributes = setup.step.attributes();
    INGOT_TRY(window_.read(attributes));
    INGOT_TRY(epilogue_.prepare(setup));
    const int64_t left_offset = attributes.integer("left_offset");
    if (left_offset != 0 && left_offset != -INT8_MIN) return malformed_step();
    return panels_.prepare(setup, window_, static_cast<int>(left_offset));
  }

  bool suits(const Operands& operands) const override {
    const TensorView& x = operands.input(0);
    const TensorView& result = operands.output();
    return x.dtype == DType::kUInt8 && x.rank == kImageRank && result.rank == kImageRank &&
           x.shape[kBatchAxis] == result.shape[kBatchAxis] &&
           x.shape[kChannelAxis] == window_.groups * panels_.tap_words() * kWordBytes &&
           result.shape[kChannelAxis] == operands.input(1).shape[0] && has_word_rows(x) &&
           epilogue_.suits(operands);
  }

  Status run(const KernelCall& call) const override {
    const TensorView& result = call.output();
    const FactorViews views = {as_words(call.input(0))};
    const ImageFactors factors(window_, views, result);
    if (factors.depth() > kMaxTileDepth && factors.reads_padding()) return malformed_step();
    const int64_t columns = result.shape[kChannelAxis] / window_.groups;
    const Gemm gemm = {.batches = window_.groups,
                       .rows = result.element_count() / result.shape[kChannelAxis],
                       .columns = columns,
                       .segments = factors.segments(),
                       .depth = factors.depth(),
                       .batch_columns = columns,
                       .panels = panels_.data(),
                       .batch_floats = panels_.group_words()};
    return run_strips(gemm, factors, panels_.packer(),
                      IntegerDestination(epilogue_, call, panels_.corrections()), call);
  }

 private:
  ConvWindow window_;
  IntegerEpilogue epilogue_;
  BytePanels panels_;
};

}  // namespace

Status make_integer_conv(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<IntegerConv>(setup, kernel);
}

}  // namespace ingot::cpu

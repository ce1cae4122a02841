// Any convolution of floats. See conv_window.h for its operands.
#include "backends/cpu/run/fast/image_factors.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

class Conv final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    INGOT_TRY(window_.read(setup.step.attributes()));
    INGOT_TRY(epilogue_.prepare(setup, 2, /*can_be_late=*/true));
    // The tile unit takes each tap whole, and the zeros for one in the padding are only so long.
    const bool has_short_taps =
        setup.is_constant(1) &&
        setup.typical.input(1).shape[1] / window_.taps() <= 2 * kMaxTileDepth;
    packer_ = Packer(has_short_taps ? setup.isa : std::min(setup.isa, Isa::kAvx512Bf16),
                     setup.typical.input(0).dtype == DType::kBFloat16);
    if (!setup.is_constant(1)) return {};
    const int64_t columns = setup.typical.input(1).shape[0] / window_.groups;
    return packer_.pack_weight(setup, 1, window_.groups, packer_.panel_width(columns), panels_);
  }

  bool suits(const Operands& operands) const override {
    const TensorView& x = operands.input(0);
    return window_.suits(operands) && are_factors(x, operands.input(1)) &&
           epilogue_.suits(operands) &&
           (x.dtype == DType::kFloat32 || x.shape[kChannelAxis] / window_.groups % 2 == 0);
  }

  Status run(const KernelCall& call) const override {
    FactorViews views = FactorViews::of(call, packer_);
    const TensorView& weight = views.right;
    const ImageFactors factors(window_, views, call.output());
    const int64_t columns = weight.shape[0] / window_.groups;
    const Gemm gemm = {
        .batches = window_.groups,
        .rows = call.output().element_count() / weight.shape[0],
        .columns = columns,
        .segments = factors.segments(),
        .depth = factors.depth(),
        .batch_columns = columns,
        .panels = panels_,
        .batch_floats = packer_.padded(columns) * packer_.padded_depth(weight.shape[1])};
    return run_gemm(gemm, views, factors, packer_, Destination(epilogue_, call), call);
  }

 private:
  ConvWindow window_;
  Epilogue epilogue_;
  Packer packer_;
  const float* panels_ = nullptr;
};

}  // namespace

Status make_conv(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<Conv>(setup, kernel);
}

}  // namespace ingot::cpu

// Op::kQuantizedMatMul, with constant weights whose groups are made of whole runs.
#include "backends/cpu/run/decode/narrow_matmul.h"
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/loop_nest.h"

namespace ingot::cpu {
namespace {

enum Input : uint8_t { kLeft, kCodes, kScales, kOffsets, kOwnInputs };

bool are_grouped_codes(const Operands& operands, int64_t bits) {
  const TensorView& codes = operands.input(kCodes);
  const TensorView& scales = operands.input(kScales);
  const TensorView& offsets = operands.input(kOffsets);
  return (bits == 4 || bits == 8) && codes.dtype == DType::kUInt8 && codes.rank == 2 &&
         (scales.dtype == DType::kFloat16 || scales.dtype == DType::kFloat32) && scales.rank == 2 &&
         offsets.dtype == scales.dtype && same_shape(offsets, scales) &&
         codes.element_count() > 0 && scales.element_count() > 0 &&
         codes.shape[1] * 8 / bits % (scales.shape[1] * kRunLength) == 0;
}

class QuantizedMatMul final : public NarrowMatMul {
 public:
  Status prepare(const KernelSetup& setup) override {
    INGOT_TRY(epilogue_.prepare(setup, kOwnInputs, /*can_be_late=*/true));
    const int64_t bits = setup.step.attributes().integer("bits");
    if (!are_grouped_codes(setup.typical, bits)) return malformed_step();
    const TensorView& codes = setup.typical.input(kCodes);
    const TensorView& scales = setup.typical.input(kScales);
    multiplier_ =
        &INGOT_FOR_ISA(setup.isa, choose_code_multiplier)(setup.isa, static_cast<int>(bits));
    columns_ = codes.shape[0];

    const int64_t runs = codes.shape[1] * 8 / bits / kRunLength;
    const int64_t group_runs = runs / scales.shape[1];
    int64_t block_runs = multiplier_->most_block_runs;
    while (group_runs % block_runs != 0) --block_runs;
    format_ = {.blocks = runs / block_runs,
               .block_runs = block_runs,
               .scale_dtype = scales.dtype,
               .group_blocks = group_runs / block_runs};

    // Words are transposed as floats would be.
    INGOT_TRY(pack(setup, kCodes, DType::kFloat32, weights_));
    INGOT_TRY(pack(setup, kScales, scales.dtype, scales_));
    return pack(setup, kOffsets, scales.dtype, offsets_);
  }
};

}  // namespace

Status make_matmul_quantized(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<QuantizedMatMul>(setup, kernel);
}

}  // namespace ingot::cpu

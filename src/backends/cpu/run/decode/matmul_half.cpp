// Op::kMatMul by constant weights [N, K] of a half type, where K is made of whole runs.
#include "backends/cpu/run/decode/narrow_matmul.h"
#include "backends/cpu/run/fast/panels.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

class HalfMatMul final : public NarrowMatMul {
 public:
  Status prepare(const KernelSetup& setup) override {
    INGOT_TRY(epilogue_.prepare(setup, 2, /*can_be_late=*/true));
    const TensorView& weights = setup.typical.input(1);
    if (!is_half(weights.dtype) || weights.rank != 2 || weights.element_count() == 0 ||
        weights.shape[1] % kRunLength != 0) {
      return malformed_step();
    }
    multiplier_ = &INGOT_FOR_ISA(setup.isa, choose_half_multiplier)(weights.dtype);
    columns_ = weights.shape[0];
    format_ = {.blocks = weights.shape[1] / kRunLength, .block_runs = 1};
    return pack(setup, 1, weights.dtype, weights_);
  }
};

}  // namespace

Status make_matmul_half(const KernelSetup& setup, Owned<Kernel>& kernel) {
  // A processor that multiplies pairs of bfloat16 keeps them narrow in the ordinary kernel.
  const bool has_pairs = setup.typical.input_count() >= 2 &&
                         has_pair_rows(setup.typical.input(0)) &&
                         has_pair_rows(setup.typical.input(1));
  if (Packer(setup.isa, has_pairs).takes_pairs()) return make_matmul(setup, kernel);
  return make_kernel<HalfMatMul>(setup, kernel);
}

}  // namespace ingot::cpu

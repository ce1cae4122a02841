// The product of bfloat16 pairs on the tile unit.
#include "backends/cpu/run/fast/simd/amx.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

namespace ingot::cpu::INGOT_ISA {
namespace {

struct TilesOfPairs {
  template <int kSums, int kLeft, int kRight>
  static HWY_INLINE void add_product() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
};

}  // namespace

const Multiplier kAmxMultiplier = amx::strip_multiplier<TilesOfPairs>();

}  // namespace ingot::cpu::INGOT_ISA

#endif

#include "backends/cpu/run/integer/multiply.h"

#include "backends/cpu/run/fast/simd/amx.h"
#include "backends/cpu/run/integer/simd/tile.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

template <typename Words>
constexpr ByteMultiplier kMultiplierOf = {integer_multiplier<Words>()};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3

// A broadcast takes a turn in the same units as a product, so each serves two vectors.
constexpr int kShortVectors = 2;

// For a sum that sixteen registers have no room for.
HWY_INLINE void pin_aside(Ints32& sum) {
  if constexpr (kLanes == 16) return pin(sum);
  asm volatile("" : "+m"(sum.raw));
}

template <int kLength>
struct ShortRuns {
  static constexpr int kVectors = kShortVectors;
  static constexpr int kRun = kLength;

  static HWY_INLINE Ints32 extend_run(Ints32 run, Ints32 left, Ints32 right) {
    run = hn::BitCast(kInts32, hn::BitCast(ShortTag(), run) + multiply_bytes(left, right));
    pin(run);
    return run;
  }

  static HWY_INLINE void add_run(Ints32& sum, Ints32 shorts) {
    sum += multiply_halves(shorts, hn::Set(kInts32, 0x10001));
    kLength == 1 ? pin(sum) : pin_aside(sum);
  }

  static HWY_INLINE void add(Ints32& sum, Ints32 left, Ints32 right) {
    add_run(sum, hn::BitCast(kInts32, multiply_bytes(left, right)));
  }
};

// Widens the even and the odd bytes of both factors.
struct AnyBytes {
  static constexpr int kVectors = kShortVectors;
  static constexpr int kRun = 1;

  static HWY_INLINE void add(Ints32& sum, Ints32 left, Ints32 right) {
    const auto a = hn::BitCast(hn::RebindToUnsigned<ShortTag>(), left);
    const Shorts b = hn::BitCast(ShortTag(), right);
    sum += multiply_halves(hn::And(left, hn::Set(kInts32, 0xff00ff)),
                           hn::BitCast(kInts32, hn::ShiftRight<8>(hn::ShiftLeft<8>(b))));
    sum += multiply_halves(hn::BitCast(kInts32, hn::ShiftRight<8>(a)),
                           hn::BitCast(kInts32, hn::ShiftRight<8>(b)));
    pin_aside(sum);
  }
};

#elif !HWY_ARCH_ARM_A64

struct AnyBytes {
  static constexpr int kVectors = 2;
  static constexpr int kRun = 1;

  static HWY_INLINE void add(Ints32& sum, Ints32 left, Ints32 right) {
    INGOT_UNROLL
    for (int bit = 0; bit < 32; bit += 8) {
      const Ints32 a = hn::And(hn::ShiftRightSame(left, bit), hn::Set(kInts32, 0xff));
      sum += a * hn::ShiftRight<24>(hn::ShiftLeftSame(right, 24 - bit));
    }
  }
};

#endif

#if HWY_ARCH_ARM_A64

// Arm multiplies bytes of one signedness. Turning over the top bit takes 128 from an unsigned one.
HWY_INLINE Ints32 less_128(Ints32 bytes) {
  return hn::Xor(bytes, hn::Set(kInts32, static_cast<int32_t>(0x80808080)));
}

struct WidenedBytes {
  static constexpr int kVectors = 2;
  static constexpr int kRun = 1;

  static HWY_INLINE void add(Ints32& sum, Ints32 left, Ints32 right) {
    const int8x16_t a = vreinterpretq_s8_s32(less_128(left).raw);
    const int8x16_t b = vreinterpretq_s8_s32(right.raw);
    const int32x4_t low = vpaddlq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)));
    sum.raw = vaddq_s32(sum.raw, vpaddq_s32(low, vpaddlq_s16(vmull_high_s8(a, b))));
  }
};

struct DotProduct {
  static constexpr int kVectors = 4;
  static constexpr int kRun = 1;

  static HWY_INLINE void add(Ints32& sum, Ints32 left, Ints32 right) {
    add_signed_byte_products(sum, less_128(left), right);
  }
};

template <typename Words>
constexpr ByteMultiplier kSignedMultiplierOf = {integer_multiplier<Words>(), /*left_offset=*/128};

#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

struct Vnni {
  static constexpr int kVectors = kLanes == 16 ? 4 : 2;
  static constexpr int kRun = 1;

  static HWY_INLINE void add(Ints32& sum, Ints32 left, Ints32 right) {
    add_byte_products(sum, left, right);
  }
};

#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

struct TilesOfBytes {
  template <int kSums, int kLeft, int kRight>
  static HWY_INLINE void add_product() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
};

constexpr ByteMultiplier kAmxBytes = {amx::strip_multiplier<TilesOfBytes>()};

#endif

}  // namespace

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3

bool allows_short_runs(const int8_t* panel, int64_t depth, int64_t width, int run, int step) {
  constexpr int16_t kLimit = INT16_MAX / UINT8_MAX;
  const hn::Repartition<int8_t, IntTag> bytes;
  const ShortTag shorts;
  const Ints32 ones = hn::Set(kInts32, 0x01010101);
  Shorts worst = hn::Zero(shorts);
  for (int64_t first = 0; first < depth; first += step) {
    for (int64_t column = 0; column < width; column += kLanes) {
      Shorts positive = hn::Zero(shorts);
      Shorts all = positive;
      for (int64_t row = first; row < HWY_MIN(first + run, depth); ++row) {
        const auto weights = hn::LoadU(bytes, panel + (row * width + column) * kWordBytes);
        all += multiply_bytes(ones, hn::BitCast(kInts32, weights));
        positive += multiply_bytes(ones, hn::BitCast(kInts32, hn::Max(weights, hn::Zero(bytes))));
      }
      worst = hn::Max(worst, hn::Max(positive, positive - all));
    }
  }
  return hn::AllFalse(shorts, hn::Gt(worst, hn::Set(shorts, kLimit)));
}

#else

bool allows_short_runs(const int8_t*, int64_t, int64_t, int, int) {
  return false;
}

#endif

const ByteMultiplier& choose_byte_multiplier([[maybe_unused]] Isa isa,
                                             [[maybe_unused]] int short_run) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (isa == Isa::kAmx) return kAmxBytes;
#endif
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (isa == Isa::kAvxVnni || isa >= Isa::kAvx512Vnni) return kMultiplierOf<Vnni>;
#endif
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  if (short_run >= 4) return kMultiplierOf<ShortRuns<4>>;
  if (short_run >= 2) return kMultiplierOf<ShortRuns<2>>;
  if (short_run >= 1) return kMultiplierOf<ShortRuns<1>>;
#endif
#if HWY_ARCH_ARM_A64
  return isa == Isa::kNeonDot ? kSignedMultiplierOf<DotProduct> : kSignedMultiplierOf<WidenedBytes>;
#else
  return kMultiplierOf<AnyBytes>;
#endif
}

}  // namespace ingot::cpu::INGOT_ISA

// A word of weights is used as the file has it. Masking leaves its even codes, and shifting its odd
// ones, so a staged run has its even numbers first and then its odd ones.
#include "backends/cpu/run/decode/simd/tile_sums.h"
#include "backends/cpu/run/integer/simd/words.h"
#include "backends/cpu/run/simd/halves.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

// So many bytes of scales and of offsets are asked for ahead of their use.
constexpr int kScaleLookahead = 512;

// Eight products of bytes, four bits by eight, add up within 16 bits. So a run is widened once.
struct Nibbles {
  using Number = int8_t;
  static constexpr int kBits = 4;
  static constexpr int kMostBlockRuns = 1;
  static constexpr int kMostRows = kTileRows;

  static HWY_INLINE Ints32 codes(Ints32 words, bool is_odd) {
    return hn::And(is_odd ? hn::ShiftRight<4>(words) : words, hn::Set(kInts32, 0x0f0f0f0f));
  }
  static HWY_INLINE void add(Ints32& sum, Ints32 codes, Ints32 numbers) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // GCC would add into the product's register, and then move the sum back.
    asm volatile("vpaddw %1, %0, %0" : "+v"(sum.raw) : "v"(multiply_bytes(codes, numbers).raw));
#else
    sum = hn::BitCast(kInts32, hn::BitCast(ShortTag(), sum) + multiply_bytes(codes, numbers));
    pin(sum);
#endif
  }
  static HWY_INLINE Ints32 total(Ints32 sum) {
    return multiply_halves(sum, hn::Set(kInts32, 0x10001));
  }
};

// A product of bytes could saturate, and avoiding that costs as much as one of 16 bits does.
struct Bytes {
  using Number = int16_t;
  static constexpr int kBits = 8;
  static constexpr int kMostBlockRuns = 8;
  // With 16 registers, a sixth row would push a sum out to memory.
  static constexpr int kMostRows = HWY_ARCH_X86 && kLanes < 16 ? 5 : kTileRows;

  static HWY_INLINE Ints32 codes(Ints32 words, bool is_odd) {
    const hn::RebindToUnsigned<ShortTag> shorts;
    return is_odd ? hn::BitCast(kInts32, hn::ShiftRight<8>(hn::BitCast(shorts, words)))
                  : hn::And(words, hn::Set(kInts32, 0xff00ff));
  }
  static HWY_INLINE void add(Ints32& sum, Ints32 codes, Ints32 numbers) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    asm volatile("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(multiply_halves(codes, numbers).raw));
#else
    sum += multiply_halves(codes, numbers);
    pin(sum);
#endif
  }
  static HWY_INLINE Ints32 total(Ints32 sum) {
    return sum;
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

struct VnniNibbles : Nibbles {
  static HWY_INLINE void add(Ints32& sum, Ints32 codes, Ints32 numbers) {
    add_byte_products(sum, codes, numbers);
  }
  static HWY_INLINE Ints32 total(Ints32 sum) { return sum; }
};

struct VnniBytes : Bytes {
  static HWY_INLINE void add(Ints32& sum, Ints32 codes, Ints32 numbers) {
    add_half_products(sum, codes, numbers);
  }
};

#elif HWY_ARCH_ARM_A64

// A nibble is the same number in a signed byte.
struct DotNibbles : Nibbles {
  static HWY_INLINE void add(Ints32& sum, Ints32 codes, Ints32 numbers) {
    add_signed_byte_products(sum, codes, numbers);
  }
  static HWY_INLINE Ints32 total(Ints32 sum) { return sum; }
};

#endif

// Writes a block of one row, whose runs are `pitch` numbers apart.
template <typename Number>
HWY_INLINE BlockScale round_block(const float* block, int64_t runs, Number* to, int64_t pitch) {
  constexpr float kLargest = std::numeric_limits<Number>::max();
  // Its reciprocal is finite, and whatever is smaller counts for nothing in a sum.
  constexpr float kLeastPeak = 0x1p-100F;
  Floats peaks = splat(kLeastPeak);
  Floats poison = splat(0);  // NaN unless every number is finite
  for (int64_t index = 0; index < runs * kRunLength; index += kLanes) {
    peaks = hn::Max(peaks, hn::Abs(load(block + index)));
    poison = hn::MulAdd(load(block + index), splat(0), poison);
  }
  const float peak = max_of_lanes(peaks);
  const Floats factor = splat(kLargest / peak);

  const hn::Rebind<Number, IntTag> numbers;
  Ints32 sums = hn::Zero(kInts32);
  for (int64_t run = 0; run < runs; ++run, to += pitch) {
    INGOT_UNROLL
    for (int index = 0; index < kRunLength / 2; index += kLanes, block += 2 * kLanes) {
      const Ints32 low = hn::NearestInt(load(block) * factor);
      const Ints32 high = hn::NearestInt(load(block + kLanes) * factor);
      sums += low + high;
      hn::StoreU(hn::DemoteTo(numbers, hn::ConcatEven(kInts32, high, low)), numbers, to + index);
      hn::StoreU(hn::DemoteTo(numbers, hn::ConcatOdd(kInts32, high, low)), numbers,
                 to + kRunLength / 2 + index);
    }
  }
  const float step = peak * (1 / kLargest);
  return {step, step * sum_of_lanes(hn::ConvertTo(kFloats, sums) + poison)};
}

template <typename Number>
void stage_row(const float* numbers, const NarrowProduct& product, int64_t row, std::byte* tile) {
  const int64_t pitch = product.row_count * kRunLength;
  for (int64_t block = 0; block < product.blocks; ++block) {
    auto* runs = reinterpret_cast<Number*>(tile);
    auto* scales = reinterpret_cast<BlockScale*>(runs + product.block_runs * pitch);
    scales[row] = round_block(numbers + block * product.block_runs * kRunLength, product.block_runs,
                              runs + row * kRunLength, pitch);
    tile = reinterpret_cast<std::byte*>(scales + product.row_count);
  }
}

HWY_INLINE Floats read_scales(const std::byte* panel, DType dtype, int64_t index) {
  if (dtype == DType::kFloat32) return load(reinterpret_cast<const float*>(panel) + index);
  return Float16Format::read(reinterpret_cast<const uint16_t*>(panel) + index);
}

template <typename Codes>
struct CodeSums {
  static constexpr int kRunWords = kRunLength * Codes::kBits / 32;  // of one column's codes

  template <int kRows>
  static HWY_INLINE void add_run(Ints32 (&sums)[kRows][kNarrowVectors], const int32_t* weights,
                                 const float* runs) {
    INGOT_UNROLL
    for (int step = 0; step < 2 * kRunWords; ++step) {
      const int word = step / 2;
      const bool is_odd = step % 2 == 1;
      Ints32 codes[kNarrowVectors];
      INGOT_UNROLL
      for (int vector = 0; vector < kNarrowVectors; ++vector) {
        const int32_t* words = weights + word * kNarrowWidth + vector * kLanes;
        codes[vector] = Codes::codes(hn::LoadU(kInts32, words), is_odd);
      }
      // A word that stayed in its register for its odd codes would push a sum out.
      if (kRows > 4 && kLanes < 16) asm volatile("" : "+r"(weights));
      for_each_sum<kRows>([&](int row, int vector) {
        const Ints32 numbers = repeat_word(runs + (2 * row + (is_odd ? 1 : 0)) * kRunWords + word);
        Codes::add(sums[row][vector], codes[vector], numbers);
      });
    }
  }

  template <int kRows>
  static HWY_NOINLINE HWY_FLATTEN void compute(const NarrowProduct& product) {
    Floats totals[kRows][kNarrowVectors];
    for_each_sum<kRows>([&](int row, int vector) { totals[row][vector] = splat(0); });
    const auto* weights = reinterpret_cast<const int32_t*>(product.weights);
    const auto* staged = reinterpret_cast<const float*>(product.tile);
    auto prefetch = reinterpret_cast<uintptr_t>(product.prefetch);
    const int64_t runs = Codes::kMostBlockRuns == 1 ? 1 : product.block_runs;
    const int64_t scale_bytes = product.scale_dtype == DType::kFloat32 ? 4 : 2;
    int64_t group = 0;  // where its scales start
    int64_t left_in_group = product.group_blocks;

    for (int64_t block = 0; block < product.blocks; ++block) {
      Ints32 sums[kRows][kNarrowVectors];
      for_each_sum<kRows>([&](int row, int vector) { sums[row][vector] = hn::Zero(kInts32); });
      for (int64_t run = 0; run < runs; ++run) {
        prefetch_lines(prefetch, product.prefetch_step);
        add_run<kRows>(sums, weights, staged);
        weights += kRunWords * kNarrowWidth;
        staged += kRows * 2 * kRunWords;
      }

      __builtin_prefetch(product.scales + group * scale_bytes + kScaleLookahead);
      __builtin_prefetch(product.offsets + group * scale_bytes + kScaleLookahead);
      const auto* rows = reinterpret_cast<const BlockScale*>(staged);
      INGOT_UNROLL
      for (int vector = 0; vector < kNarrowVectors; ++vector) {
        const Floats scale =
            read_scales(product.scales, product.scale_dtype, group + vector * kLanes);
        const Floats offset =
            read_scales(product.offsets, product.scale_dtype, group + vector * kLanes);
        INGOT_UNROLL
        for (int row = 0; row < kRows; ++row) {
          Floats& total = totals[row][vector];
          const Floats sum = hn::ConvertTo(kFloats, Codes::total(sums[row][vector]));
          total = hn::MulAdd(offset, splat(rows[row].sum), total);
          total = hn::MulAdd(sum, scale * splat(rows[row].step), total);
        }
      }
      staged = reinterpret_cast<const float*>(rows + kRows);
      if (--left_in_group == 0) {
        left_in_group = product.group_blocks;
        group += kNarrowWidth;
      }
    }
    for_each_sum<kRows>([&](int row, int vector) {
      store(totals[row][vector], product.sums + row * product.sum_pitch + vector * kLanes);
    });
  }
};

template <typename Codes>
constexpr NarrowMultiplier kMultiplierOf = {kNarrowWidth,
                                            Codes::kMostRows,
                                            sizeof(typename Codes::Number),
                                            Codes::kMostBlockRuns,
                                            stage_row<typename Codes::Number>,
                                            multiply_tile<CodeSums<Codes>, Codes::kMostRows>};

}  // namespace

const NarrowMultiplier& choose_code_multiplier([[maybe_unused]] Isa isa, int bits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (isa == Isa::kAvxVnni || isa >= Isa::kAvx512Vnni) {
    return bits == 4 ? kMultiplierOf<VnniNibbles> : kMultiplierOf<VnniBytes>;
  }
#elif HWY_ARCH_ARM_A64
  if (isa == Isa::kNeonDot && bits == 4) return kMultiplierOf<DotNibbles>;
#endif
  return bits == 4 ? kMultiplierOf<Nibbles> : kMultiplierOf<Bytes>;
}

}  // namespace ingot::cpu::INGOT_ISA

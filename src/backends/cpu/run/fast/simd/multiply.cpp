#include "backends/cpu/run/fast/multiply.h"

#include "backends/cpu/run/fast/simd/bfloat16.h"
#include "backends/cpu/run/fast/simd/finish.h"
#include "backends/cpu/run/simd/halves.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr bool kHas32Registers = kLanes == 16 || HWY_ARCH_ARM_A64;
constexpr int kPanelVectors = kHas32Registers ? 4 : 2;

struct SingleFloats {
  static constexpr bool kCanRound = false;

  static HWY_INLINE Floats add_product(Floats sum, Floats left, Floats right) {
    return add_in_place(sum, left, right);
  }
};

#if INGOT_HAS_PAIRS
struct BFloat16Pairs {
  static constexpr bool kCanRound = true;

  // The intrinsic would need a target attribute on every function that this is inlined into.
  static HWY_INLINE Floats add_product(Floats sum, Floats left, Floats right) {
    auto result = sum.raw;
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(result) : "v"(left.raw), "v"(right.raw));
    return {result};
  }
};
#endif

// The sums of kRows rows and kVectors vectors of columns.
template <typename Words, int kRows, int kVectors>
class Sums {
 public:
  static constexpr int kWidth = kVectors * kLanes;

  HWY_INLINE Sums() {
    for_each([](Floats& sum, int, int) { sum = splat(0); });
  }

  HWY_INLINE void accumulate(const TileProduct& product, int64_t column) {
    const int64_t panel = column * product.panel_depth;
    const float* weights = product.panels + panel + product.first_step * kWidth;
    uintptr_t prefetch = reinterpret_cast<uintptr_t>(product.prefetch) + panel * sizeof(float);
    for (int64_t segment = 0; segment < product.segments; ++segment) {
      const float* rows[kRows];
      INGOT_UNROLL
      for (int row = 0; row < kRows; ++row) rows[row] = product.rows[segment * kTileRows + row];

      int64_t step = 0;
      for (; step + kPrefetchInterval <= product.depth; step += kPrefetchInterval) {
        prefetch_lines(prefetch, product.prefetch_step);
        INGOT_UNROLL
        for (int ahead = 0; ahead < kPrefetchInterval; ++ahead, weights += kWidth) {
          add_products(rows, step + ahead, weights);
        }
      }
      for (; step < product.depth; ++step, weights += kWidth) add_products(rows, step, weights);
    }
  }

  // In these two the last vector has `last_count` columns.
  HWY_INLINE void write(const TileProduct& product, int64_t column, int64_t last_count) {
    add_floats(product.finish, column, last_count);
    activate(product.finish);
    float* out = product.out + column;
    const int64_t pitch = product.out_pitch;
    for_each([&](Floats& sum, int row, int vector) {
      store_up_to(sum, out + row * pitch + vector * kLanes, count_of(vector, last_count));
    });
  }

#if INGOT_HAS_PAIRS
  HWY_INLINE void round(const TileProduct& product, int64_t column, int64_t last_count) {
    const Rounding& rounding = *product.rounding;
    add_floats(product.finish, column, last_count);
    add<BFloat16Format>(rounding.bias, 0, column, last_count);
    add<BFloat16Format>(rounding.addend, rounding.addend_pitch, column, last_count);
    activate(product.finish);
    with_rough_form(rounding.function, [&](const auto& function) {
      for_each([&](Floats& sum, int, int) { sum = function(sum); });
    });
    uint16_t* out = rounding.out + column;
    const int64_t pitch = rounding.out_pitch;
    INGOT_UNROLL
    for (int row = 0; row < kRows; ++row) store_rounded(sums_[row], out + row * pitch, last_count);
  }
#endif

 private:
  static HWY_INLINE int64_t count_of(int vector, int64_t last_count) {
    return vector + 1 < kVectors ? kLanes : last_count;
  }

  // `terms` may be null.
  template <typename Format>
  HWY_INLINE void add(const typename Format::Element* terms, int64_t pitch, int64_t column,
                      int64_t last_count) {
    if (terms == nullptr) return;
    for_each([&](Floats& sum, int row, int vector) {
      const auto* from = terms + row * pitch + column + vector * kLanes;
      const int64_t count = count_of(vector, last_count);
      // Where a mask costs nothing, a branch would only double the code.
      const bool is_whole = kLanes == 16 ? vector + 1 < kVectors : count == kLanes;
      sum += is_whole ? Format::read(from) : read_first<Format>(from, count);
    });
  }

  HWY_INLINE void add_floats(const Finish& finish, int64_t column, int64_t last_count) {
    add<Float32Format>(finish.bias, 0, column, last_count);
    add<Float32Format>(finish.addend, finish.addend_pitch, column, last_count);
  }

  HWY_INLINE void activate(const Finish& finish) {
    if (finish.activation == Activation::kHardSwish) {
      for_each([&](Floats& sum, int, int) { sum = hard_swish(sum); });
    } else if (finish.activation == Activation::kClamp) {
      for_each([&](Floats& sum, int, int) { sum = clamp(sum, finish.low, finish.high); });
    }
  }

  template <typename Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    INGOT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      INGOT_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) visit(sums_[row][vector], row, vector);
    }
  }

  HWY_INLINE void add_products(const float* const* rows, int64_t step, const float* weights) {
    Floats right[kVectors];
    INGOT_UNROLL
    for (int vector = 0; vector < kVectors; ++vector)
      right[vector] = load(weights + vector * kLanes);
    for_each([&](Floats& sum, int row, int vector) {
      sum = Words::add_product(sum, splat(rows[row][step]), right[vector]);
    });
  }

  Floats sums_[kRows][kVectors];
};

// Rows lie far apart, so the processor cannot foresee that these lines will be needed.
template <int kRows, typename T>
HWY_INLINE void prefetch_tile(const T* tile, int64_t pitch, int64_t first, int64_t width) {
  if (tile == nullptr) return;
  for (int64_t column = first; column < first + width; column += kLineBytes / sizeof(T)) {
    INGOT_UNROLL
    for (int row = 0; row < kRows; ++row) __builtin_prefetch(tile + row * pitch + column);
  }
}

template <typename Words, int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void multiply_panel(const TileProduct& product, int64_t column,
                                             int64_t width) {
  Sums<Words, kRows, kVectors> sums;
  sums.accumulate(product, column);
  if constexpr (Words::kCanRound) {
    if (product.rounding != nullptr) {
      return sums.round(product, column, width - (kVectors - 1) * kLanes);
    }
  }
  if (width == kVectors * kLanes) {
    sums.write(product, column, kLanes);
  } else {
    sums.write(product, column, width % kLanes);
  }
}

template <typename Words, int kRows, int kVectors = kPanelVectors>
HWY_INLINE void multiply_narrowest(const TileProduct& product, int64_t column, int64_t width) {
  if constexpr (kVectors > 1) {
    if (width <= (kVectors - 1) * kLanes) {
      return multiply_narrowest<Words, kRows, kVectors - 1>(product, column, width);
    }
  }
  multiply_panel<Words, kRows, kVectors>(product, column, width);
}

template <typename Words, int kRows = kTileRows>
void multiply(const TileProduct& product) {
  if constexpr (kRows > 1) {
    if (product.row_count < kRows) return multiply<Words, kRows - 1>(product);
  }
  const Finish& finish = product.finish;
  for (int64_t column = 0; column < product.columns; column += product.panel_width) {
    const int64_t width = HWY_MIN(product.panel_width, product.columns - column);
    if (Words::kCanRound && product.rounding != nullptr) {
      const Rounding& rounding = *product.rounding;
      prefetch_tile<kRows>(rounding.out, rounding.out_pitch, column, width);
      prefetch_tile<kRows>(rounding.addend, rounding.addend_pitch, column, width);
    } else if (product.is_out_cold) {
      prefetch_tile<kRows>(product.out, product.out_pitch, column, width);
      prefetch_tile<kRows>(finish.addend, finish.addend_pitch, column, width);
    }
    multiply_narrowest<Words, kRows>(product, column, width);
  }
}

template <typename Words>
constexpr Multiplier multiplier_of() {
  // Processors with AVX-512 have at least 1 MiB of second-level cache, and others often half that.
  return {.lanes = kLanes,
          .panel_vectors = kPanelVectors,
          .tile_rows = kTileRows,
          .tile_depth = kMaxTileDepth,
          .block_bytes = (kLanes == 16 ? 256 : 128) << 10,
          .multiply = multiply<Words>};
}

}  // namespace

const Multiplier kMultiplier = multiplier_of<SingleFloats>();
#if INGOT_HAS_PAIRS
const Multiplier kPairMultiplier = multiplier_of<BFloat16Pairs>();
#endif

}  // namespace ingot::cpu::INGOT_ISA

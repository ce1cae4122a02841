#include "backends/cpu/run/fast/multiply.h"

#include "backends/cpu/run/fast/simd/finish.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr bool kHas32Registers = kLanes == 16 || HWY_ARCH_ARM_A64;
constexpr int kPanelVectors = kHas32Registers ? 4 : 2;

struct SingleFloats {
  static HWY_INLINE Floats add_product(Floats sum, Floats left, Floats right) {
    return add_in_place(sum, left, right);
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
struct BFloat16Pairs {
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

  // The last vector has `last_count` columns.
  HWY_INLINE void write(const TileProduct& product, int64_t column, int64_t last_count) {
    const Finish& finish = product.finish;
    const auto count_of = [&](int vector) { return vector + 1 < kVectors ? kLanes : last_count; };
    if (finish.bias != nullptr) {
      for_each([&](Floats& sum, int, int vector) {
        sum += load_up_to(finish.bias + column + vector * kLanes, count_of(vector));
      });
    }
    if (finish.addend != nullptr) {
      for_each([&](Floats& sum, int row, int vector) {
        const float* addend = finish.addend + row * finish.addend_pitch + column;
        sum += load_up_to(addend + vector * kLanes, count_of(vector));
      });
    }
    if (finish.activation == Activation::kHardSwish) {
      for_each([&](Floats& sum, int, int) { sum = hard_swish(sum); });
    } else if (finish.activation == Activation::kClamp) {
      for_each([&](Floats& sum, int, int) { sum = clamp(sum, finish.low, finish.high); });
    }
    float* out = product.out + column;
    const int64_t pitch = product.out_pitch;
    for_each([&](Floats& sum, int row, int vector) {
      store_up_to(sum, out + row * pitch + vector * kLanes, count_of(vector));
    });
  }

 private:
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
template <int kRows>
HWY_INLINE void prefetch_tile(const float* tile, int64_t pitch, int64_t width) {
  for (int64_t column = 0; column < width; column += kLineFloats) {
    INGOT_UNROLL
    for (int row = 0; row < kRows; ++row) __builtin_prefetch(tile + row * pitch + column);
  }
}

template <typename Words, int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void multiply_panel(const TileProduct& product, int64_t column,
                                             int64_t width) {
  Sums<Words, kRows, kVectors> sums;
  sums.accumulate(product, column);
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
    if (product.is_out_cold) prefetch_tile<kRows>(product.out + column, product.out_pitch, width);
    if (product.is_out_cold && finish.addend != nullptr) {
      prefetch_tile<kRows>(finish.addend + column, finish.addend_pitch, width);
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
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
const Multiplier kPairMultiplier = multiplier_of<BFloat16Pairs>();
#endif

}  // namespace ingot::cpu::INGOT_ISA

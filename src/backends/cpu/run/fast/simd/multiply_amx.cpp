// The product of bfloat16 pairs on Intel's tile unit. Four tiles of sums make a square of 32 by 32,
// which two tiles of each factor feed.
#include "backends/cpu/run/fast/multiply.h"
#include "backends/cpu/run/fast/simd/finish.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int kSide = 16;  // of a tile, in words
constexpr int kPanelWidth = 2 * kSide;
constexpr int kDepth = 512;

// Tiles 0 to 3 hold the sums in row-major order.
constexpr int kUpperRows = 4;
constexpr int kLowerRows = 5;
constexpr int kFirstColumns = 6;
constexpr int kSecondColumns = 7;

struct alignas(kLineBytes) TileConfig {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr TileConfig kConfig;

// GCC's intrinsics do not tell it that these touch memory.
template <int kTile>
HWY_INLINE void load_tile(const float* from, int64_t pitch) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(pitch), "i"(kTile) : "memory");
}

// Leaves the first-level cache to the rows, which every panel needs again.
template <int kTile>
HWY_INLINE void stream_tile(const float* from, int64_t pitch) {
  asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(pitch), "i"(kTile) : "memory");
}

template <int kTile>
HWY_INLINE void store_tile(float* to, int64_t pitch) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(pitch), "i"(kTile) : "memory");
}

template <int kSums, int kLeft, int kRight>
HWY_INLINE void add_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
}

// The rows side by side in the workspace, with zeros up to a whole tile's depth.
struct Left {
  const float* data;
  int64_t pitch;
  int64_t depth;
  bool has_lower_rows;
};

Left gather_rows(const TileProduct& product) {
  const int64_t depth = product.segments * product.depth;
  const int64_t pitch = (depth / kSide + 1) * kSide | kSide;  // an odd number of cache lines
  for (int64_t row = 0; row < product.row_count; ++row) {
    float* to = product.workspace + row * pitch;
    for (int64_t segment = 0; segment < product.segments; ++segment, to += product.depth) {
      const float* from = product.rows[segment * kAmxTileRows + row];
      for (int64_t step = 0; step < product.depth; step += kLanes) {
        store(load_up_to(from + step, product.depth - step), to + step);
      }
    }
    store(splat(0), to);
  }
  return {product.workspace, pitch, depth, product.row_count > kSide};
}

HWY_INLINE void add_step(const Left& left, int64_t step, const float* right, int64_t width) {
  const bool is_wide = width > kSide;
  load_tile<kUpperRows>(left.data + step, left.pitch);
  stream_tile<kFirstColumns>(right, width);
  add_product<0, kUpperRows, kFirstColumns>();
  if (is_wide) {
    stream_tile<kSecondColumns>(right + kSide, width);
    add_product<1, kUpperRows, kSecondColumns>();
  }
  if (left.has_lower_rows) {
    load_tile<kLowerRows>(left.data + kSide * left.pitch + step, left.pitch);
    add_product<2, kLowerRows, kFirstColumns>();
    if (is_wide) add_product<3, kLowerRows, kSecondColumns>();
  }
}

// `width` is one or two tiles'. Sums beyond it, or beyond the rows, mean nothing.
void multiply_panel(const TileProduct& product, const Left& left, int64_t column, int64_t width,
                    float* sums) {
  asm volatile("tilezero %%tmm0; tilezero %%tmm1; tilezero %%tmm2; tilezero %%tmm3" : :);
  const int64_t panel = column * product.panel_depth;
  const float* right = product.panels + panel + product.first_step * width;
  uintptr_t prefetch = reinterpret_cast<uintptr_t>(product.prefetch) + panel * sizeof(float);
  int64_t step = 0;
  for (; step + kSide <= left.depth; step += kSide, right += kSide * width) {
    add_step(left, step, right, width);
    const uintptr_t end = prefetch + product.prefetch_step * (kSide / kPrefetchInterval);
    for (; prefetch < end; prefetch += kLineBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
    }
    prefetch = end;
  }
  if (step < left.depth) {
    const int64_t rest = (left.depth - step) * width;
    for (int64_t index = 0; index < kSide * width; index += kLanes) {
      store(index < rest ? load(right + index) : splat(0), sums + index);
    }
    add_step(left, step, sums, width);
  }
  store_tile<0>(sums, kPanelWidth);
  store_tile<1>(sums + kSide, kPanelWidth);
  if (left.has_lower_rows) {
    store_tile<2>(sums + kSide * kPanelWidth, kPanelWidth);
    store_tile<3>(sums + kSide * kPanelWidth + kSide, kPanelWidth);
  }
}

void write_vector(const TileProduct& product, const float* sums, int64_t column, int64_t count) {
  const Finish finish = product.finish;
  const Floats bias = bias_of(finish, column, count);
  const int64_t rows = product.row_count;
  const int64_t pitch = product.out_pitch;
  float* out = product.out + column;
  for (int64_t row = 0; row < rows; ++row) {
    const Floats sum = load(sums + row * kPanelWidth) + bias;
    store_up_to(add_and_activate(sum, finish, row, column, count), out + row * pitch, count);
  }
}

void multiply(const TileProduct& product) {
  // The host may use the tiles too, in another shape.
  asm volatile("ldtilecfg %0" : : "m"(kConfig));
  const Left left = gather_rows(product);
  alignas(kLineBytes) float sums[kAmxTileRows * kPanelWidth];
  for (int64_t column = 0; column < product.columns; column += product.panel_width) {
    const int64_t count = HWY_MIN(product.panel_width, product.columns - column);
    multiply_panel(product, left, column, count > kSide ? kPanelWidth : kSide, sums);
    for (int64_t done = 0; done < count; done += kLanes) {
      write_vector(product, sums + done, column + done, count - done);
    }
  }
  asm volatile("tilerelease" : :);
}

}  // namespace

const Multiplier kAmxMultiplier = {.lanes = kLanes,
                                   .panel_vectors = kPanelWidth / kLanes,
                                   .tile_rows = kAmxTileRows,
                                   .tile_depth = kDepth,
                                   .block_bytes = 512 << 10,
                                   .workspace_floats = kAmxTileRows * (kDepth + 2 * kSide),
                                   .multiply = multiply};

}  // namespace ingot::cpu::INGOT_ISA

#endif

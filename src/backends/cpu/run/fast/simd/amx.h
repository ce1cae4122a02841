// Intel's tile unit. Four tiles of sums make a square of 32 by 32, which two tiles of each factor
// feed. A `Words` type gives the instruction, as add_product<sums, left, right>().
#pragma once

#include "backends/cpu/run/fast/simd/finish.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

namespace ingot::cpu::INGOT_ISA::amx {

inline constexpr int kSide = 16;  // of a tile, in words
inline constexpr int kPanelWidth = 2 * kSide;

// Tiles 0 to 3 hold the sums in row-major order.
inline constexpr int kUpperRows = 4;
inline constexpr int kLowerRows = 5;
inline constexpr int kFirstColumns = 6;
inline constexpr int kSecondColumns = 7;

struct alignas(kLineBytes) TileConfig {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
inline constexpr TileConfig kConfig;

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

// The host may use the tiles too, in another shape.
inline void configure() {
  asm volatile("ldtilecfg %0" : : "m"(kConfig));
}

inline void release() {
  asm volatile("tilerelease" : :);
}

HWY_INLINE void clear_sums() {
  asm volatile("tilezero %%tmm0; tilezero %%tmm1; tilezero %%tmm2; tilezero %%tmm3" : :);
}

// Whether tiles can be loaded from the rows where they lie.
HWY_INLINE bool has_whole_tiles(const TileProduct& product) {
  if (product.segments != 1 || product.depth % kSide != 0 || product.row_count % kSide != 0) {
    return false;
  }
  const auto address = [&](int64_t row) { return reinterpret_cast<uintptr_t>(product.rows[row]); };
  const uintptr_t pitch = address(1) - address(0);
  uintptr_t faults = (address(0) | pitch) % kLineBytes;
  for (int64_t row = 2; row < product.row_count; ++row) {
    faults |= address(row) - address(row - 1) - pitch;
  }
  return faults == 0;
}

// Otherwise they go side by side into the workspace, with zeros up to a whole tile's depth.
inline void stage_rows(TileProduct& product) {
  if (has_whole_tiles(product)) {
    product.staged = product.rows[0];
    product.staged_pitch = product.rows[1] - product.rows[0];
    return;
  }
  const int64_t depth = product.depth;
  const int64_t segments = product.segments;
  const int64_t pitch = (segments * depth / kSide + 1) * kSide | kSide;  // an odd number of lines
  for (int64_t row = 0; row < product.row_count; ++row) {
    float* to = product.workspace + row * pitch;
    const float* const* from = product.rows + row;
    for (int64_t segment = 0; segment < segments; ++segment, to += depth, from += kAmxTileRows) {
      for (int64_t step = 0; step < depth; step += kLanes) {
        store(load_up_to(*from + step, depth - step), to + step);
      }
    }
    store(splat(0), to);
  }
  product.staged = product.workspace;
  product.staged_pitch = pitch;
}

// Which of the four tiles of sums are in use.
struct Extent {
  bool has_lower_rows;
  bool is_wide;
};

template <typename Words>
HWY_INLINE void add_step(const float* left, int64_t pitch, const float* right, Extent extent) {
  load_tile<kUpperRows>(left, pitch);
  stream_tile<kFirstColumns>(right, kPanelWidth);
  Words::template add_product<0, kUpperRows, kFirstColumns>();
  if (extent.is_wide) {
    stream_tile<kSecondColumns>(right + kSide, kPanelWidth);
    Words::template add_product<1, kUpperRows, kSecondColumns>();
  }
  if (extent.has_lower_rows) {
    load_tile<kLowerRows>(left + kSide * pitch, pitch);
    Words::template add_product<2, kLowerRows, kFirstColumns>();
    if (extent.is_wide) Words::template add_product<3, kLowerRows, kSecondColumns>();
  }
}

HWY_INLINE void load_sums(const float* from, int64_t pitch, Extent extent) {
  load_tile<0>(from, pitch);
  if (extent.is_wide) load_tile<1>(from + kSide, pitch);
  if (!extent.has_lower_rows) return;
  load_tile<2>(from + kSide * pitch, pitch);
  if (extent.is_wide) load_tile<3>(from + kSide * pitch + kSide, pitch);
}

HWY_INLINE void store_sums(float* to, int64_t pitch, Extent extent) {
  store_tile<0>(to, pitch);
  if (extent.is_wide) store_tile<1>(to + kSide, pitch);
  if (!extent.has_lower_rows) return;
  store_tile<2>(to + kSide * pitch, pitch);
  if (extent.is_wide) store_tile<3>(to + kSide * pitch + kSide, pitch);
}

// See strips.h.
template <typename Words>
void multiply_strip(const TileProduct& product) {
  const int64_t depth = product.segments * product.depth;
  const int64_t pitch = product.staged_pitch;
  const int64_t prefetch_step = product.prefetch_step * (kSide / kPrefetchInterval);
  const float* const left = product.staged;
  auto prefetch = reinterpret_cast<uintptr_t>(product.prefetch);
  for (int64_t column = 0; column < product.columns; column += kPanelWidth) {
    const Extent extent = {product.row_count > kSide, product.columns - column > kSide};
    if (product.finish.addend != nullptr) {
      load_sums(product.finish.addend + column, product.finish.addend_pitch, extent);
    } else {
      clear_sums();
    }
    const float* right = product.panels + column * product.panel_depth;
    for (int64_t step = 0; step < depth; step += kSide, right += kSide * kPanelWidth) {
      add_step<Words>(left + step, pitch, right, extent);
      prefetch_lines(prefetch, prefetch_step);
    }
    store_sums(product.out + column, product.out_pitch, extent);
  }
}

template <typename Words>
constexpr Multiplier strip_multiplier() {
  return {.lanes = kPanelWidth,
          .panel_vectors = 1,
          .tile_rows = kAmxTileRows,
          .tile_depth = INT32_MAX,
          .block_bytes = 512 << 10,
          .multiply = multiply_strip<Words>,
          .depth_multiple = kSide,
          .begin = configure,
          .stage_rows = stage_rows,
          .end = release};
}

}  // namespace ingot::cpu::INGOT_ISA::amx

#endif

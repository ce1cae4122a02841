// The product of bfloat16 pairs on the tile unit.
#include "backends/cpu/run/fast/simd/amx.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

namespace ingot::cpu::INGOT_ISA {
namespace {

using amx::kPanelWidth;
using amx::kSide;

constexpr int kDepth = 512;

struct BFloat16Pairs {
  template <int kSums, int kLeft, int kRight>
  static HWY_INLINE void add_product() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
};

// `width` is one or two tiles'. Sums beyond it, or beyond the rows, mean nothing.
void multiply_panel(const TileProduct& product, int64_t column, int64_t width, float* sums) {
  const int64_t depth = product.segments * product.depth;
  const int64_t panel = column * product.panel_depth;
  const bool has_lower_rows = product.row_count > kSide;
  const auto add_step = [&](int64_t step, const float* right) {
    amx::add_step<BFloat16Pairs>(product.staged + step, product.staged_pitch, has_lower_rows, right,
                                 width);
  };
  const float* right = product.panels + panel + product.first_step * width;
  uintptr_t prefetch = reinterpret_cast<uintptr_t>(product.prefetch) + panel * sizeof(float);
  amx::clear_sums();
  int64_t step = 0;
  for (; step + kSide <= depth; step += kSide, right += kSide * width) {
    add_step(step, right);
    prefetch_lines(prefetch, product.prefetch_step * (kSide / kPrefetchInterval));
  }
  if (step < depth) {
    const int64_t rest = (depth - step) * width;
    for (int64_t index = 0; index < kSide * width; index += kLanes) {
      store(index < rest ? load(right + index) : splat(0), sums + index);
    }
    add_step(step, sums);
  }
  amx::store_sums(sums, kPanelWidth, has_lower_rows, width);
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

void multiply(const TileProduct& given) {
  TileProduct product = given;
  amx::configure();
  amx::stage_rows(product);
  alignas(kLineBytes) float sums[kAmxTileRows * kPanelWidth];
  for (int64_t column = 0; column < product.columns; column += product.panel_width) {
    const int64_t count = HWY_MIN(product.panel_width, product.columns - column);
    multiply_panel(product, column, count > kSide ? kPanelWidth : kSide, sums);
    for (int64_t done = 0; done < count; done += kLanes) {
      write_vector(product, sums + done, column + done, count - done);
    }
  }
  amx::release();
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

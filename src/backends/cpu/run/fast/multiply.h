// The register-level product that matmul, convolution and attention all reduce to.
//
// The left factor is read where it lies, one number at a time. The right one is packed into panels:
// each holds `panel_width` columns, row after row, and the last is only as many vectors wide as it
// needs.
//
// A "number" is any 32-bit word, though typed as a float. Where the processor has dot products of
// bfloat16, it is a pair of those, neighbours along the sum. In an integer product it is four
// bytes.
#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"
#include "base/scalar.h"

namespace ingot::cpu {

// Six rows of two vectors fill AVX2's registers and six of four AVX-512's, while the rows'
// addresses still fit the general registers.
inline constexpr int kTileRows = 6;
inline constexpr int kAmxTileRows = 32;
// The longest sum that one call is given.
inline constexpr int kMaxTileDepth = 1024;
inline constexpr int kLineBytes = 64;  // of a cache
inline constexpr int kLineFloats = kLineBytes / sizeof(float);
// Steps of the sum between one prefetch and the next.
inline constexpr int kPrefetchInterval = 4;

enum class Activation : uint8_t { kNone, kClamp, kHardSwish };

// What happens to sums on their way out of the registers, in this order.
struct Finish {
  const float* bias = nullptr;    // by column
  const float* addend = nullptr;  // may be the very elements that are written
  int64_t addend_pitch = 0;
  Activation activation = Activation::kNone;
  float low = 0;  // of a clamp
  float high = 0;
};

// Turns sums into a result of bfloat16 while they are in the registers. Its bias and addend come
// after a Finish's own, and its inner function after that activation.
struct Rounding {
  const uint16_t* bias = nullptr;
  const uint16_t* addend = nullptr;  // may be the very elements that are written
  int64_t addend_pitch = 0;
  ScalarFn function = ScalarFn::kInput;  // none
  uint16_t* out = nullptr;
  int64_t out_pitch = 0;

  void skip_rows(int64_t count) {
    out += count * out_pitch;
    if (addend != nullptr) addend += count * addend_pitch;
  }
};

struct TileProduct {
  // A row of the left factor is `segments` runs of `depth` numbers, such as one for each tap of a
  // convolution. Run s of row r starts at rows[s * Multiplier::tile_rows + r].
  const float* const* rows = nullptr;
  int64_t row_count = 0;
  int64_t segments = 1;
  int64_t depth = 0;

  const float* panels = nullptr;
  int64_t panel_width = 0;
  int64_t panel_depth = 0;  // rows in a panel
  int64_t first_step = 0;   // the row at which this sum starts
  int64_t columns = 0;

  float* out = nullptr;
  int64_t out_pitch = 0;
  bool is_out_cold = false;  // whether to prefetch it and the addend
  Finish finish;
  const Rounding* rounding = nullptr;  // takes the place of `out`, for kPairMultiplier alone

  // Panels to draw into the second-level cache meanwhile, by so many bytes an interval.
  const char* prefetch = nullptr;
  int64_t prefetch_step = 0;

  float* workspace = nullptr;
  // What Multiplier::stage_rows made of `rows`: one segment, with rows `staged_pitch` apart.
  const float* staged = nullptr;
  int64_t staged_pitch = 0;
};

struct Multiplier {
  int lanes = 0;
  int panel_vectors = 0;  // these three at most
  int tile_rows = 0;
  int64_t tile_depth = 0;
  int64_t block_bytes = 0;  // of panels, that may be counted on to stay in the second-level cache
  void (*multiply)(const TileProduct&) = nullptr;

  // The tile unit alone has these. A task calls `begin` and `end` round its products, and
  // `stage_rows` once for each tile of rows, with a workspace of
  // tile_rows * (panel_depth + 2 * kLineFloats) floats. It writes whole tiles, and of a Finish it
  // applies only the addend.
  int depth_multiple = 1;  // panels have rows of zeros up to it
  void (*begin)() = nullptr;
  void (*stage_rows)(TileProduct&) = nullptr;
  void (*end)() = nullptr;

  bool has_tiles() const { return stage_rows != nullptr; }
};

INGOT_DECLARE_PER_ISA(extern const Multiplier kMultiplier)

namespace avx512 {
extern const Multiplier kPairMultiplier;  // needs Isa::kAvx512Bf16
extern const Multiplier kAmxMultiplier;
}  // namespace avx512

}  // namespace ingot::cpu

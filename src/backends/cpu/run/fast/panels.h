// Packing for the right factor of a product, and the arithmetic of cutting work into pieces.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/run/fast/multiply.h"
#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/kernels/loop_nest.h"
#include "backends/cpu/run/tile.h"

namespace ingot::cpu {

constexpr int64_t round_up_to(int64_t a, int64_t multiple) {
  return divide_up(a, multiple) * multiple;
}

// The length of the fewest equal pieces, each of at most `limit`, that cover `total`.
constexpr int64_t even_piece(int64_t total, int64_t limit) {
  return total <= limit ? total : divide_up(total, divide_up(total, limit));
}

// Rows in the next tile when `left` remain. The last tiles share theirs, since one of fewer than
// five rows has too few independent sums to keep the processor busy.
constexpr int next_tile_rows(int64_t left, int most) {
  if (most != kTileRows) return static_cast<int>(std::min<int64_t>(left, most));
  if (left <= kTileRows) return static_cast<int>(left);
  if (left <= 8) return 4;
  const int64_t missing = round_up_to(left, kTileRows) - left;
  return missing >= divide_up(left, kTileRows) ? kTileRows - 1 : kTileRows;
}

// Runs a product of one segment over any number of rows, moving its pointers on as it goes.
void multiply_rows(const Multiplier& multiplier, const float* first, int64_t pitch, int64_t count,
                   TileProduct& product);

// Names a layout of packed weights, for KernelSetup::packed_weight.
enum class WeightFormat : uint8_t {
  kPanels = 1,
  kPairPanels,
  kWinograd,
  kBytePanels,
  kByteWinograd,
  kNarrowPanels
};

constexpr uint64_t format_key(WeightFormat format, uint64_t width, uint64_t variant) {
  return variant << 24 | width << 8 | static_cast<uint64_t>(format);
}

// Whether the kernels of this folder can read a tensor as float32.
constexpr bool widens_to_float(DType dtype) {
  return compute_type(dtype) == DType::kFloat32;
}

// Whether the last axis is contiguous float32.
bool has_float_rows(const TensorView& tensor);
// Whether it is contiguous float32 or a half type.
bool has_widening_rows(TensorView tensor);
// Whether a tensor is bfloat16 in whole pairs, which are neighbours along its last axis.
bool has_pair_rows(const TensorView& tensor);
// Such a tensor, or one of bytes in whole fours, as float32 words.
TensorView as_words(TensorView tensor);

// Chooses a Multiplier, and packs for it.
class Packer {
 public:
  Packer() = default;
  explicit Packer(Isa isa, bool has_pairs = false);
  Packer(Isa isa, const Multiplier& multiplier)
      : isa_(isa), multiplier_(&multiplier), copy_(INGOT_FOR_ISA(isa, copy_tile)) {}

  Isa isa() const { return isa_; }
  bool takes_pairs() const { return takes_pairs_; }
  const Multiplier& multiplier() const { return *multiplier_; }
  void copy(const Tile& from, const Tile& to, int64_t rows, int64_t columns) const {
    copy_(from, to, rows, columns);
  }

  // As wide as the registers allow, without leaving a needlessly thin last panel.
  int64_t panel_width(int64_t columns) const;
  int64_t padded(int64_t columns) const { return round_up_to(columns, multiplier_->lanes); }
  int64_t padded_depth(int64_t depth) const {
    return round_up_to(depth, multiplier_->depth_multiple);
  }

  // `matrix` is [depth, columns], and `panels` takes padded_depth(depth) * padded(columns) floats.
  void pack(const Tile& matrix, int64_t depth, int64_t columns, int64_t panel_width,
            float* panels) const;

  // Packs a step's constant input [groups * columns, depth], one group after another.
  Status pack_weight(const KernelSetup& setup, int input, int64_t groups, int64_t panel_width,
                     const float*& panels) const;

 private:
  Isa isa_ = Isa::kPortable;
  bool takes_pairs_ = false;
  const Multiplier* multiplier_ = nullptr;
  CopyTile copy_ = nullptr;
};

}  // namespace ingot::cpu

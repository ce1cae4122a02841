#include "backends/cpu/run/fast/panels.h"

#include <algorithm>

namespace ingot::cpu {

void multiply_rows(const Multiplier& multiplier, const float* first, int64_t pitch, int64_t count,
                   TileProduct& product) {
  const float* rows[kTileRows];
  product.rows = rows;
  Finish& finish = product.finish;
  while (count > 0) {
    const int tile_rows = next_tile_rows(count, multiplier.tile_rows);
    for (int row = 0; row < tile_rows; ++row, first += pitch) rows[row] = first;
    product.row_count = tile_rows;
    multiplier.multiply(product);
    product.out += tile_rows * product.out_pitch;
    if (finish.addend != nullptr) finish.addend += tile_rows * finish.addend_pitch;
    product.prefetch += product.prefetch_step * (product.depth / kPrefetchInterval);
    count -= tile_rows;
  }
  product.rows = nullptr;
}

bool has_float_rows(const TensorView& tensor) {
  if (tensor.dtype != DType::kFloat32 || tensor.rank == 0) return false;
  const int last = tensor.rank - 1;
  return tensor.strides[last] == 1 || tensor.shape[last] == 1 || tensor.element_count() == 0;
}

bool has_widening_rows(TensorView tensor) {
  tensor.dtype = compute_type(tensor.dtype);
  return has_float_rows(tensor);
}

bool has_pair_rows(const TensorView& tensor) {
  const int last = tensor.rank - 1;
  if (tensor.dtype != DType::kBFloat16 || last < 0 || tensor.shape[last] % 2 != 0) return false;
  if (tensor.element_count() == 0) return true;
  for (int axis = 0; axis < last; ++axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] % 2 != 0) return false;
  }
  return tensor.strides[last] == 1;
}

TensorView as_words(TensorView tensor) {
  const int per_word = size_of(DType::kFloat32) / size_of(tensor.dtype);
  tensor.dtype = DType::kFloat32;
  tensor.shape[tensor.rank - 1] /= per_word;
  for (int axis = 0; axis + 1 < tensor.rank; ++axis) tensor.strides[axis] /= per_word;
  return tensor;
}

Packer::Packer(Isa isa, [[maybe_unused]] bool has_pairs)
    : isa_(isa),
      multiplier_(&INGOT_FOR_ISA(isa, kMultiplier)),
      copy_(INGOT_FOR_ISA(isa, copy_tile)) {
#if INGOT_HAS_AVX512
  takes_pairs_ = has_pairs && isa >= Isa::kAvx512Bf16;
  if (takes_pairs_)
    multiplier_ = isa == Isa::kAmx ? &avx512::kAmxMultiplier : &avx512::kPairMultiplier;
#endif
}

int64_t Packer::panel_width(int64_t columns) const {
  const int64_t vectors = std::max<int64_t>(divide_up(columns, multiplier_->lanes), 1);
  return even_piece(vectors, multiplier_->panel_vectors) * multiplier_->lanes;
}

void Packer::pack(const Tile& matrix, int64_t depth, int64_t columns, int64_t panel_width,
                  float* panels) const {
  if (depth == 0) return;
  const int64_t panel_depth = padded_depth(depth);
  for (int64_t column = 0; column < columns; column += panel_width) {
    const int64_t width = std::min(panel_width, columns - column);
    const int64_t pitch = padded(width);
    float* panel = panels + column * panel_depth;
    // Nobody reads the sums of the spare lanes, but subnormal numbers there would be slow.
    std::fill(panel + (width < pitch ? 0 : depth * pitch), panel + panel_depth * pitch, 0.0F);
    copy_(matrix.at(0, column), {panel, DType::kFloat32, pitch}, depth, width);
  }
}

Status Packer::pack_weight(const KernelSetup& setup, int input, int64_t groups, int64_t panel_width,
                           const float*& panels) const {
  TensorView weight = setup.typical.input(input);
  if (weight.rank != 2 || !widens_to_float(weight.dtype) || weight.shape[0] % groups != 0 ||
      (takes_pairs_ && !has_pair_rows(weight))) {
    return malformed_step();
  }
  if (takes_pairs_) weight = as_words(weight);
  const int64_t columns = weight.shape[0] / groups;
  const int64_t depth = weight.shape[1];
  const int64_t group_floats = padded(columns) * padded_depth(depth);
  if (group_floats == 0) return {};

  void* memory = nullptr;
  bool is_new = false;
  const WeightFormat format = takes_pairs_ ? WeightFormat::kPairPanels : WeightFormat::kPanels;
  INGOT_TRY(setup.packed_weight(
      input, format_key(format, panel_width, groups << 1 | multiplier_->has_tiles()),
      groups * group_floats * sizeof(float), memory, is_new));
  panels = static_cast<const float*>(memory);
  if (!is_new) return {};

  const Tile matrix = {weight.data, weight.dtype, weight.strides[1], weight.strides[0]};
  const int64_t group_panels = divide_up(columns, panel_width);
  setup.pool.for_each(groups * group_panels, [&](int64_t task, int /*thread*/) {
    const int64_t group = task / group_panels;
    const int64_t column = task % group_panels * panel_width;
    pack(matrix.at(0, group * columns + column), depth, std::min(panel_width, columns - column),
         panel_width,
         static_cast<float*>(memory) + group * group_floats + column * padded_depth(depth));
  });
  return {};
}

}  // namespace ingot::cpu

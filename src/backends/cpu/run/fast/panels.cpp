#include "backends/cpu/run/fast/panels.h"

#include <algorithm>

namespace ingot::cpu {

int64_t Packer::panel_width(int64_t columns) const {
  const int64_t vectors = std::max<int64_t>(divide_up(columns, multiplier_->lanes), 1);
  return even_piece(vectors, multiplier_->panel_vectors) * multiplier_->lanes;
}

void Packer::pack(const Tile& matrix, int64_t depth, int64_t columns, int64_t panel_width,
                  float* panels) const {
  if (depth == 0) return;
  for (int64_t column = 0; column < columns; column += panel_width) {
    const int64_t width = std::min(panel_width, columns - column);
    const int64_t pitch = padded(width);
    float* panel = panels + column * depth;
    // Nobody reads the sums of the spare lanes, but subnormal numbers there would be slow.
    if (width < pitch) std::fill_n(panel, depth * pitch, 0.0F);
    copy_(matrix.at(0, column), {panel, DType::kFloat32, pitch}, depth, width);
  }
}

Status Packer::pack_weight(const KernelSetup& setup, int input, int64_t groups, int64_t panel_width,
                           const float*& panels) const {
  const TensorView& weight = setup.typical.input(input);
  if (weight.rank != 2 || !widens_to_float(weight.dtype) || weight.shape[0] % groups != 0) {
    return malformed_step();
  }
  const int64_t columns = weight.shape[0] / groups;
  const int64_t depth = weight.shape[1];
  const int64_t group_floats = padded(columns) * depth;
  if (group_floats == 0) return {};

  void* memory = nullptr;
  bool is_new = false;
  INGOT_TRY(setup.packed_weight(input, format_key(WeightFormat::kPanels, panel_width, groups),
                                groups * group_floats * sizeof(float), memory, is_new));
  panels = static_cast<const float*>(memory);
  if (!is_new) return {};

  const Tile matrix = {weight.data, weight.dtype, weight.strides[1], weight.strides[0]};
  const int64_t group_panels = divide_up(columns, panel_width);
  setup.pool.for_each(groups * group_panels, [&](int64_t task, int /*thread*/) {
    const int64_t group = task / group_panels;
    const int64_t column = task % group_panels * panel_width;
    pack(matrix.at(0, group * columns + column), depth, std::min(panel_width, columns - column),
         panel_width, static_cast<float*>(memory) + group * group_floats + column * depth);
  });
  return {};
}

}  // namespace ingot::cpu

#include "backends/cpu/run/decode/narrow_matmul.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/run/fast/panels.h"

namespace ingot::cpu {
namespace {

// A block of staged rows should stay in the second-level cache while every panel passes over it,
// but with too few the weights would not arrive in time.
constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kFewestBlockRows = 48;
constexpr int64_t kMostBlockRows = 288;
// A task has about so many bytes of weights for one tile of rows, and so many columns for more.
constexpr int64_t kTaskBytes = 16 << 10;
constexpr int64_t kTaskColumns = 64;
// How far the prefetching runs ahead where weights are used only once.
constexpr int64_t kLookaheadBytes = 2 << 10;

}  // namespace

Status NarrowMatMul::pack(const KernelSetup& setup, int input, DType unit, Panels& panels) const {
  const TensorView& matrix = setup.typical.input(input);
  if (!setup.is_constant(input) || matrix.rank != 2 || matrix.shape[0] != columns_) {
    return malformed_step();
  }
  const int64_t per_unit = size_of(unit) / size_of(matrix.dtype);
  const bool has_whole_units = (matrix.strides[1] == 1 && matrix.strides[0] % per_unit == 0 &&
                                reinterpret_cast<uintptr_t>(matrix.data) % size_of(unit) == 0);
  if (per_unit != 1 && !has_whole_units) return malformed_step();

  const int64_t width = multiplier_->panel_width;
  const int64_t rows = matrix.shape[1] / per_unit;
  const int64_t count = divide_up(columns_, width);
  panels.pitch = rows * width * size_of(unit);
  void* memory = nullptr;
  bool is_new = false;
  INGOT_TRY(setup.packed_weight(input, format_key(WeightFormat::kNarrowPanels, width, 0),
                                count * panels.pitch, memory, is_new));
  panels.data = static_cast<const std::byte*>(memory);
  if (!is_new) return {};

  const Tile transposed = {matrix.data, unit, matrix.strides[1], matrix.strides[0] / per_unit};
  const CopyTile copy = INGOT_FOR_ISA(setup.isa, copy_tile);
  setup.pool.for_each(count, [&](int64_t index, int /*thread*/) {
    std::byte* panel = static_cast<std::byte*>(memory) + index * panels.pitch;
    const int64_t columns = std::min(width, columns_ - index * width);
    if (columns < width) std::memset(panel, 0, panels.pitch);
    copy(transposed.at(0, index * width), {panel, unit, width}, rows, columns);
  });
  return {};
}

bool NarrowMatMul::suits(const Operands& operands) const {
  const TensorView& a = operands.input(0);
  const TensorView& result = operands.output();
  Tile matrix;
  return widens_to_float(a.dtype) && as_matrix(a, matrix) && result.rank == a.rank &&
         std::equal(a.shape, a.shape + a.rank - 1, result.shape) &&
         a.shape[a.rank - 1] == depth() && result.shape[a.rank - 1] == columns_ &&
         epilogue_.suits(operands);
}

int64_t NarrowMatMul::staged_row_bytes() const {
  const int64_t scale_bytes = scales_.data != nullptr ? sizeof(BlockScale) : 0;
  return depth() * multiplier_->staged_bytes + format_.blocks * scale_bytes;
}

void NarrowMatMul::stage(const KernelCall& call, int64_t rows) const {
  Tile a;
  as_matrix(call.input(0), a);
  const bool is_ready = a.dtype == DType::kFloat32 && a.column_stride == 1;
  call.pool.for_each_range(rows, tile_rows(), [&](int64_t first, int64_t end, int thread) {
    NarrowProduct product = format_;
    product.row_count = end - first;
    std::byte* tile = call.scratch.shared<std::byte>() + first * staged_row_bytes();
    for (int64_t row = first; row < end; ++row) {
      const Tile numbers = is_ready ? a.at(row, 0) : Tile{call.scratch.of_thread<float>(thread)};
      if (!is_ready) INGOT_FOR_ISA(call.isa, copy_tile)(a.at(row, 0), numbers, 1, depth());
      multiplier_->stage_row(static_cast<const float*>(numbers.data), product, row - first, tile);
    }
  });
}

void NarrowMatMul::multiply(const Strip& block, const std::byte* staged) const {
  const int64_t width = multiplier_->panel_width;
  const int64_t tiles = divide_up(block.rows, tile_rows());
  const int64_t runs = depth() / kRunLength;
  NarrowProduct product = format_;
  product.sum_pitch = block.pitch;
  product.prefetch_step = divide_up(weights_.pitch, tiles * runs);

  for (int64_t column = block.column; column < block.column + block.columns; column += width) {
    const int64_t panel = column / width;
    product.weights = weights_.data + panel * weights_.pitch;
    product.scales = scales_.data + panel * scales_.pitch;
    product.offsets = offsets_.data + panel * offsets_.pitch;
    // Where there are several tiles, each fetches its share of the next panel.
    product.prefetch = product.weights + (tiles == 1 ? kLookaheadBytes : weights_.pitch);
    for (int64_t row = block.row; row < block.row + block.rows; row += tile_rows()) {
      product.tile = staged + row * staged_row_bytes();
      product.row_count = std::min<int64_t>(tile_rows(), block.row + block.rows - row);
      product.sums = block.sums + (row - block.row) * block.pitch + column - block.column;
      multiplier_->multiply(product);
      product.prefetch += product.prefetch_step * runs;
    }
  }
}

Status NarrowMatMul::run(const KernelCall& call) const {
  const int64_t rows = call.output().element_count() / columns_;
  const int64_t fitting_rows =
      std::clamp(kBlockBytes / staged_row_bytes(), kFewestBlockRows, kMostBlockRows);
  const int64_t block_rows = round_up_to(even_piece(rows, fitting_rows), tile_rows());
  const int64_t width = multiplier_->panel_width;
  const int64_t block_columns =
      rows > tile_rows() ? kTaskColumns : divide_up(kTaskBytes, weights_.pitch) * width;
  INGOT_TRY(call.scratch.reserve(std::max(depth(), block_rows * block_columns) * sizeof(float),
                                 rows * staged_row_bytes()));
  stage(call, rows);

  const int64_t across = divide_up(columns_, block_columns);
  const Destination destination(epilogue_, call);
  call.pool.for_each(divide_up(rows, block_rows) * across, [&](int64_t task, int thread) {
    const int64_t row = task / across * block_rows;
    const int64_t column = task % across * block_columns;
    const Strip block = {.row = row,
                         .column = column,
                         .rows = std::min(block_rows, rows - row),
                         .columns = std::min(block_columns, columns_ - column),
                         .sums = call.scratch.of_thread<float>(thread),
                         .pitch = block_columns};
    multiply(block, call.scratch.shared<std::byte>());
    destination.deliver(block);
  });
  return {};
}

}  // namespace ingot::cpu

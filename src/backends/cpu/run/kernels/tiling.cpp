#include "backends/cpu/run/kernels/tiling.h"

namespace ingot::cpu {
namespace {

// Few enough that a cache line of each column stays close while a tile is transposed.
constexpr int64_t kTransposedColumns = 64;
constexpr int64_t kTransposedLines = 16;
constexpr int64_t kShortRow = 8;

// The loop along which some operand is contiguous although it is strided along `columns`, or -1.
int find_crosswise_loop(const LoopNest& nest, const Loop& columns, int operand_count) {
  for (int k = 0; k < operand_count; ++k) {
    if (columns.strides[k] == 0 || columns.strides[k] == 1) continue;
    for (int level = 0; level < nest.depth(); ++level) {
      if (nest[level].strides[k] == 1) return level;
    }
  }
  return -1;
}

// The innermost loop, unless it is too short to make a tile worth its overhead.
int find_row_loop(const LoopNest& nest, const Loop& columns) {
  constexpr int64_t kSmallTile = 256;
  int best = nest.depth() - 1;
  for (int level = best - 1; level >= 0 && nest[best].size * columns.size < kSmallTile; --level) {
    if (nest[level].size > nest[best].size) best = level;
  }
  return best;
}

}  // namespace

Tiling::Tiling(const TensorView* const* operands, int count, uint32_t axes)
    : operands_(operands), count_(count), outer_(operands, count, axes) {
  outer_.sort();
  outer_.merge();
}

Tiling Tiling::of_elements(const TensorView* const* operands, int count) {
  Tiling tiling(operands, count, first_axes(operands[0]->rank));
  LoopNest& nest = tiling.outer_;
  tiling.columns_ = nest.take_inner();
  const int crosswise = find_crosswise_loop(nest, tiling.columns_, count);
  tiling.rows_ = nest.take(crosswise >= 0 ? crosswise : find_row_loop(nest, tiling.columns_));

  int64_t width = kTaskElements;
  if (crosswise >= 0 && tiling.rows_.size > kShortRow) width = kTransposedColumns;
  if (crosswise >= 0 && tiling.rows_.size <= kShortRow) width = kTaskElements / kShortRow;
  width = std::min(width, tiling.columns_.size);
  // Short rows are copied a column at a time, so the whole tile should stay in the nearest cache.
  tiling.set_tile(items_per_task(width < kShortRow ? 4 * width : width), width);
  return tiling;
}

Tiling Tiling::of_lines(const TensorView* const* operands, int count, int axis) {
  Tiling tiling(operands, count, first_axes(operands[0]->rank) & ~(1U << axis));
  Loop& columns = tiling.columns_;
  columns.size = operands[0]->shape[axis];
  for (int k = 0; k < count; ++k) columns.strides[k] = operands[k]->strides[axis];
  const int crosswise = find_crosswise_loop(tiling.outer_, columns, count);
  tiling.rows_ =
      tiling.outer_.take(crosswise >= 0 ? crosswise : find_row_loop(tiling.outer_, columns));

  // Lines are read more than once, so their tiles are smaller.
  const int64_t lines = items_per_task(4 * columns.size);
  tiling.set_tile(crosswise >= 0 ? std::max(lines, kTransposedLines) : lines, columns.size);
  return tiling;
}

void Tiling::set_tile(int64_t rows, int64_t columns) {
  tile_rows_ = std::max<int64_t>(std::min(rows, rows_.size), 1);
  tile_columns_ = std::max<int64_t>(columns, 1);
  tiles_down_ = divide_up(rows_.size, tile_rows_);
  tiles_across_ = divide_up(columns_.size, tile_columns_);
}

TileSet Tiling::locate(int64_t index) const {
  const int64_t column = index % tiles_across_ * tile_columns_;
  const int64_t row = index / tiles_across_ % tiles_down_ * tile_rows_;
  int64_t offsets[kMostOperands];
  outer_.locate(index / tiles_across_ / tiles_down_, offsets);

  TileSet set;
  set.rows = std::min(tile_rows_, rows_.size - row);
  set.columns = std::min(tile_columns_, columns_.size - column);
  for (int k = 0; k < count_; ++k) {
    set.tiles[k] =
        tile_of(*operands_[k], offsets[k], rows_.strides[k], columns_.strides[k]).at(row, column);
  }
  return set;
}

}  // namespace ingot::cpu

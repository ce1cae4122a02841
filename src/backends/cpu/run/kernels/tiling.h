// Cuts tensors of one shape into tiles, and shares those among threads.
#pragma once

#include "backends/cpu/run/kernels/loop_nest.h"
#include "backends/cpu/run/thread_pool.h"

namespace ingot::cpu {

struct TileSet {
  Tile tiles[kMostOperands];  // by operand
  int64_t rows;
  int64_t columns;
};

class Tiling {
 public:
  // Tiles of any shape that suits the operands' memory, operand 0's above all.
  static Tiling of_elements(const TensorView* const* operands, int count);
  // Tiles whose rows are whole lines along `axis`, where the other operands' sizes may differ.
  static Tiling of_lines(const TensorView* const* operands, int count, int axis);

  int64_t most_rows() const { return tile_rows_; }
  int64_t most_elements() const { return tile_rows_ * tile_columns_; }

  // Calls body(tile set, thread).
  template <typename Body>
  void for_each(ThreadPool& pool, const Body& body) const {
    pool.for_each_range(tile_count(), items_per_task(most_elements()),
                        [&](int64_t begin, int64_t end, int thread) {
                          for (int64_t index = begin; index < end; ++index) {
                            body(locate(index), thread);
                          }
                        });
  }

 private:
  Tiling(const TensorView* const* operands, int count, uint32_t axes);

  void set_tile(int64_t rows, int64_t columns);
  int64_t tile_count() const { return outer_.count() * tiles_down_ * tiles_across_; }
  TileSet locate(int64_t index) const;

  const TensorView* const* operands_;
  int count_;
  LoopNest outer_;
  Loop rows_;
  Loop columns_;
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  int64_t tiles_down_ = 0;
  int64_t tiles_across_ = 0;
};

}  // namespace ingot::cpu

// How a product is cut into chunks of its sum, and into blocks of its result.
#pragma once

#include <algorithm>

#include "backends/cpu/run/fast/gemm.h"

namespace ingot::cpu::blocking {

inline constexpr int64_t kMaxBlockRows = 384;
// Fewer rows than this give a block's panels too little use to hide fetching the next.
inline constexpr int64_t kMinBlockRows = 48;
// Several tasks a thread let the others make up for one that is slow.
inline constexpr int64_t kTasksPerThread = 8;
// Multiplications that are worth handing to another thread.
inline constexpr int64_t kMinTaskWork = 1 << 16;

// How the sum is cut up. It depends on the shape alone, so results do not vary with the threads.
class Chunks {
 public:
  Chunks(const Gemm& gemm, const Multiplier& multiplier)
      : segments_(gemm.segments), depth_(gemm.depth) {
    const int64_t depth = std::max<int64_t>(depth_, 1);
    const int64_t most = multiplier.tile_depth;
    piece_depth_ = round_up_to(even_piece(depth, most), kLineFloats);
    pieces_ = divide_up(depth, piece_depth_);
    const int64_t fitting = std::clamp<int64_t>(most / depth, 1, Chunk::kMaxSegments);
    chunk_segments_ = even_piece(segments_, fitting);
    count_ = divide_up(segments_, chunk_segments_) * pieces_;
  }

  int64_t count() const { return count_; }
  int64_t largest() const { return chunk_segments_ * std::min(piece_depth_, depth_); }
  int64_t first_step(const Chunk& chunk) const {
    return chunk.first_segment * depth_ + chunk.offset;
  }

  Chunk operator[](int64_t index) const {
    const int64_t segment = index / pieces_ * chunk_segments_;
    const int64_t offset = index % pieces_ * piece_depth_;
    return {segment, std::min(chunk_segments_, segments_ - segment), offset,
            std::min(piece_depth_, depth_ - offset)};
  }

 private:
  int64_t segments_;
  int64_t depth_;
  int64_t piece_depth_;
  int64_t pieces_;  // of a segment
  int64_t chunk_segments_;
  int64_t count_;
};

// The most panels in a block.
inline int64_t fitting_panels(const Gemm& gemm, const Packer& packer) {
  const int64_t width = packer.panel_width(gemm.columns);
  const int64_t panel_bytes =
      std::max<int64_t>(Chunks(gemm, packer.multiplier()).largest(), 1) * width * sizeof(float);
  return std::clamp<int64_t>(packer.multiplier().block_bytes / panel_bytes, 1,
                             divide_up(gemm.columns, width));
}

struct Block {
  int64_t batch = 0;
  int64_t row_index = 0;  // among the blocks of its column
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
};

class Blocks {
 public:
  Blocks(const Gemm& gemm, const Packer& packer, int threads)
      : gemm_(gemm),
        panel_width_(packer.panel_width(gemm.columns)),
        panels_(divide_up(gemm.columns, panel_width_)),
        tile_rows_(packer.multiplier().tile_rows),
        tiles_(divide_up(gemm.rows, tile_rows_)),
        // Neighbouring tasks go to one thread, so each thread reads only its share of the larger
        // factor.
        shares_out_rows_(gemm.rows > gemm.columns),
        row_blocks_(divide_up(gemm.rows, kMaxBlockRows)),
        column_blocks_(divide_up(panels_, fitting_panels(gemm, packer))) {
    // A product of few rows takes as long as reading its weights.
    const int64_t work =
        std::max<int64_t>(gemm.rows, kTileRows) * gemm.columns * gemm.segments * gemm.depth;
    const int64_t worthwhile = std::max<int64_t>(work / kMinTaskWork, 1);
    if (threads == 1) return;
    // Each block of rows packs for itself what was not packed at load.
    const int64_t min_rows = gemm.panels != nullptr ? kMinBlockRows : 2 * kMinBlockRows;
    // The tile unit is so quick that a narrow block would spend its time reading rows.
    const int64_t tasks = threads * (tile_rows_ == kAmxTileRows ? 2 : kTasksPerThread);
    split(std::min(worthwhile, divide_up(tasks, gemm.batches)), min_rows, threads);
    split(std::min(worthwhile, divide_up(threads, gemm.batches)), tile_rows_, threads);
  }

  int64_t count() const { return gemm_.batches * row_blocks_ * column_blocks_; }
  int64_t row_blocks() const { return row_blocks_; }
  int64_t panel_width() const { return panel_width_; }
  int64_t most_rows() const { return divide_up(tiles_, row_blocks_) * tile_rows_; }
  int64_t most_columns() const { return divide_up(panels_, column_blocks_) * panel_width_; }
  bool shares_out_rows() const { return shares_out_rows_; }

  Block operator[](int64_t task) const {
    const int64_t index = task % (row_blocks_ * column_blocks_);
    const int64_t down = shares_out_rows_ ? index / column_blocks_ : index % row_blocks_;
    const int64_t across = shares_out_rows_ ? index % column_blocks_ : index / row_blocks_;
    return {.batch = task / (row_blocks_ * column_blocks_),
            .row_index = down,
            .row = row_at(down),
            .rows = row_at(down + 1) - row_at(down),
            .column = column_at(across),
            .columns = column_at(across + 1) - column_at(across)};
  }

 private:
  // Makes about `wanted` blocks, if there are not yet as many.
  void split(int64_t wanted, int64_t min_rows, int threads) {
    const auto grow = [&](int64_t& blocks, int64_t others, int64_t limit) {
      int64_t needed = std::max(blocks, divide_up(wanted, others));
      if (needed * others > threads && others % threads != 0) needed = round_up_to(needed, threads);
      blocks = std::max(blocks, std::min(needed, limit));
    };
    const int64_t row_limit = gemm_.rows / min_rows;
    if (shares_out_rows_) grow(row_blocks_, column_blocks_, row_limit);
    grow(column_blocks_, row_blocks_, panels_);
    grow(row_blocks_, column_blocks_, row_limit);
  }

  int64_t row_at(int64_t index) const {
    // Where blocks are short, whole tiles would leave them uneven.
    if (tile_rows_ == kTileRows && tiles_ < 16 * row_blocks_)
      return gemm_.rows * index / row_blocks_;
    return std::min(tiles_ * index / row_blocks_ * tile_rows_, gemm_.rows);
  }
  int64_t column_at(int64_t index) const {
    return std::min(panels_ * index / column_blocks_ * panel_width_, gemm_.columns);
  }

  const Gemm& gemm_;
  int64_t panel_width_;
  int64_t panels_;
  int64_t tile_rows_;
  int64_t tiles_;
  bool shares_out_rows_;
  int64_t row_blocks_;
  int64_t column_blocks_;
};

// Keeps TileProduct::rows on successive tiles, asking Factors only where the rows are not even.
class RowTable {
 public:
  RowTable(const Factors& factors, int64_t batch, const Chunk& chunk, const float** rows, int pitch)
      : factors_(factors), batch_(batch), chunk_(chunk), rows_(rows), pitch_(pitch) {}

  const float* const* locate(int64_t row, int count) {
    even_.count -= count_;
    if (count <= count_ && count <= even_.count) {
      const int64_t distance = count_ * even_.step;
      for (int64_t segment = 0; segment < chunk_.segments; ++segment) {
        for (int index = 0; index < count; ++index) rows_[segment * pitch_ + index] += distance;
      }
    } else {
      even_ = factors_.locate(batch_, row, count, chunk_, rows_, pitch_);
    }
    count_ = count;
    return rows_;
  }

 private:
  const Factors& factors_;
  int64_t batch_;
  Chunk chunk_;
  const float** rows_;
  int pitch_;
  int count_ = 0;
  EvenRows even_;
};

}  // namespace ingot::cpu::blocking

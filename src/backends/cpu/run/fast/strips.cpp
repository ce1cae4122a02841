#include "backends/cpu/run/fast/strips.h"

#include <algorithm>

#include "backends/cpu/run/fast/gemm_blocks.h"
#include "backends/cpu/run/memory.h"

namespace ingot::cpu {
namespace {

using blocking::Block;

constexpr int64_t kStripSums = Destination::kProgramElements;

class StripRun {
 public:
  StripRun(const Gemm& gemm, const Factors& factors, const Packer& packer, const StripSink& sink,
           int threads)
      : gemm_(gemm),
        factors_(factors),
        packer_(packer),
        multiplier_(packer.multiplier()),
        sink_(sink),
        blocks_(gemm, packer, threads),
        width_(blocks_.panel_width()),
        depth_(packer.padded_depth(gemm.segments * gemm.depth)),
        table_bytes_(aligned_size(gemm.segments * multiplier_.tile_rows * sizeof(float*))) {}

  int64_t task_count() const { return blocks_.count(); }

  // A thread's scratch holds the table of rows, the sums, the multiplier's workspace, and the
  // panels that were not packed at load.
  size_t scratch_bytes() const {
    const int64_t panels = gemm_.panels == nullptr ? blocks_.most_columns() * depth_ : 0;
    return table_bytes_ + (kStripSums + workspace_floats() + panels) * sizeof(float);
  }

  void run_task(int64_t task, std::byte* scratch) const {
    const Block block = blocks_[task];
    const int tile_rows = multiplier_.tile_rows;
    auto* const sums = reinterpret_cast<float*>(scratch + table_bytes_);
    const int64_t pitch =
        std::min(round_up_to(block.columns, width_), kStripSums / tile_rows / width_ * width_);
    TileProduct product = {.segments = gemm_.segments,
                           .depth = gemm_.depth,
                           .panel_width = width_,
                           .panel_depth = depth_,
                           .out_pitch = pitch,
                           .workspace = sums + kStripSums};
    const float* panels = find_panels(task, block, product);
    blocking::RowTable table(factors_, block.batch, {0, gemm_.segments, 0, gemm_.depth},
                             reinterpret_cast<const float**>(scratch), tile_rows);

    // A block that is one strip wide keeps several tiles of rows before it hands them on.
    const int64_t most_rows = block.columns <= pitch ? kStripSums / pitch : tile_rows;
    Strip strip = {.row = block.batch * gemm_.batch_rows + block.row, .sums = sums, .pitch = pitch};
    if (multiplier_.has_tiles()) multiplier_.begin();
    for (int64_t done = 0; done < block.rows;) {
      const int count = next_tile_rows(block.rows - done, tile_rows);
      product.rows = table.locate(block.row + done, count);
      product.row_count = count;
      product.out = sums + strip.rows * pitch;
      if (multiplier_.has_tiles()) multiplier_.stage_rows(product);
      done += count;
      strip.rows += count;
      const bool is_full = done == block.rows || strip.rows + tile_rows > most_rows;
      sweep(block, panels, product, strip, is_full);
      if (is_full) {
        strip.row += strip.rows;
        strip.rows = 0;
      }
    }
    if (multiplier_.has_tiles()) multiplier_.end();
  }

 private:
  int64_t workspace_floats() const {
    return multiplier_.has_tiles() ? multiplier_.tile_rows * (depth_ + 2 * kLineFloats) : 0;
  }

  const float* find_panels(int64_t task, const Block& block, TileProduct& product) const {
    if (gemm_.panels != nullptr) {
      look_ahead(task, block, product);
      return panels_of(block);
    }
    float* panels = product.workspace + workspace_floats();
    packer_.pack(factors_.right(block.batch).at(0, block.column), gemm_.segments * gemm_.depth,
                 block.columns, width_, panels);
    return panels;
  }

  const float* panels_of(const Block& block) const {
    return gemm_.panels + block.batch * gemm_.batch_floats + block.column * depth_;
  }

  // Spreads the fetching of the next task's panels over this one.
  void look_ahead(int64_t task, const Block& block, TileProduct& product) const {
    const int64_t intervals = depth_ / kPrefetchInterval * divide_up(block.columns, width_) *
                              divide_up(block.rows, multiplier_.tile_rows);
    if (task + 1 == blocks_.count() || intervals == 0) return;
    const Block next = blocks_[task + 1];
    if (panels_of(next) == panels_of(block)) return;
    product.prefetch = reinterpret_cast<const char*>(panels_of(next));
    product.prefetch_step = divide_up(next.columns * depth_ * sizeof(float), intervals);
  }

  // Passes one tile of rows over the block's panels.
  void sweep(const Block& block, const float* panels, TileProduct& product, Strip& strip,
             bool delivers) const {
    const int64_t panel_bytes = product.prefetch_step * (depth_ / kPrefetchInterval);
    for (int64_t column = 0; column < block.columns; column += strip.pitch) {
      product.panels = panels + column * depth_;
      product.columns = std::min(strip.pitch, block.columns - column);
      multiplier_.multiply(product);
      if (panel_bytes != 0) product.prefetch += panel_bytes * divide_up(product.columns, width_);
      strip.column = block.batch * gemm_.batch_columns + block.column + column;
      strip.columns = product.columns;
      if (delivers) sink_.deliver(strip);
    }
  }

  const Gemm& gemm_;
  const Factors& factors_;
  const Packer& packer_;
  const Multiplier& multiplier_;
  const StripSink& sink_;
  blocking::Blocks blocks_;
  int64_t width_;  // these two of a panel
  int64_t depth_;
  size_t table_bytes_;
};

}  // namespace

Status run_strips(const Gemm& gemm, const Factors& factors, const Packer& packer,
                  const StripSink& sink, const KernelCall& call) {
  const StripRun run(gemm, factors, packer, sink, call.pool.thread_count());
  INGOT_TRY(call.scratch.reserve(run.scratch_bytes()));
  call.pool.for_each(run.task_count(), [&](int64_t task, int thread) {
    run.run_task(task, call.scratch.of_thread<std::byte>(thread));
  });
  return {};
}

}  // namespace ingot::cpu

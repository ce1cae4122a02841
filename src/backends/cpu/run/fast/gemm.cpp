// A task is a block of rows by a block of columns. For each chunk of the sum, the block's panels
// stay in the second-level cache while tiles of rows pass over them, and the panels that the thread
// will need next are prefetched.
#include "backends/cpu/run/fast/gemm.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/run/fast/gemm_blocks.h"
#include "backends/cpu/run/fast/strips.h"
#include "backends/cpu/run/kernels/elementwise.h"

namespace ingot::cpu {
namespace {

using blocking::Block;
using blocking::Blocks;
using blocking::Chunks;

// The part of the first of some panels that is to be prefetched. The others follow suit.
struct Lookahead {
  const float* start = nullptr;
  int64_t floats = 0;
};

class GemmRun {
 public:
  GemmRun(const Gemm& gemm, const Factors& factors, const Packer& packer,
          const Destination& destination, int threads)
      : gemm_(gemm),
        factors_(factors),
        packer_(packer),
        destination_(destination),
        chunks_(gemm, packer.multiplier()),
        blocks_(gemm, packer, threads),
        panel_floats_(gemm.panels == nullptr ? blocks_.most_columns() * chunks_.largest() : 0),
        rounds_(packer.takes_pairs() && destination.suits_rounding()) {}

  int64_t task_count() const { return blocks_.count(); }

  // A thread's scratch holds the panels that were not packed at load, and sums that finish late.
  size_t scratch_bytes() const {
    const int64_t rows = chunks_.count() > 1 ? blocks_.most_rows() : kTileRows;
    const int64_t sums = (rows + 1) * blocks_.most_columns() + Destination::kProgramElements;
    return (panel_floats_ + (destination_.is_late() ? sums : 0)) * sizeof(float);
  }

  void run_task(int64_t task, float* scratch) const {
    const Block block = blocks_[task];
    const Strip sums =
        destination_.place({block.batch * gemm_.batch_rows + block.row,
                            block.batch * gemm_.batch_columns + block.column, block.rows,
                            block.columns, scratch + panel_floats_, packer_.padded(block.columns)});
    for (int64_t index = 0; index < chunks_.count(); ++index) {
      const Chunk chunk = chunks_[index];
      TileProduct product = {.segments = chunk.segments,
                             .depth = chunk.depth,
                             .panel_width = blocks_.panel_width(),
                             .columns = block.columns,
                             .out_pitch = sums.pitch,
                             .is_out_cold = !destination_.is_late()};
      if (gemm_.panels != nullptr) {
        product.panels = panels_of(block);
        product.panel_depth = gemm_.segments * gemm_.depth;
        product.first_step = chunks_.first_step(chunk);
        sweep(block, sums, index, look_ahead(task, block, index), product);
      } else {
        product.panels = scratch;
        product.panel_depth = chunk.segments * chunk.depth;
        packer_.pack(factors_.right(block.batch).at(chunks_.first_step(chunk), block.column),
                     product.panel_depth, block.columns, product.panel_width, scratch);
        sweep(block, sums, index, {}, product);
      }
    }
  }

 private:
  const float* panels_of(const Block& block) const {
    return gemm_.panels + block.batch * gemm_.batch_floats +
           block.column * gemm_.segments * gemm_.depth;
  }

  Lookahead look_ahead(int64_t task, const Block& block, int64_t index) const {
    const int64_t width = blocks_.panel_width();
    const int64_t floats = chunks_.largest() * width;
    if (index + 1 < chunks_.count()) {
      return {panels_of(block) + chunks_.first_step(chunks_[index + 1]) * width, floats};
    }
    // The blocks of a column that has one chunk all use the same panels, and fetch a share each.
    const int64_t shares = blocks_.shares_out_rows() || index > 0 ? 1 : blocks_.row_blocks();
    const int64_t share = block.row_index % shares;
    const int64_t next_task = task + shares - share;
    if (next_task >= blocks_.count()) return {};
    const float* next = panels_of(blocks_[next_task]);
    if (next == panels_of(block) && index == 0) return {};
    return {next + floats * share / shares, divide_up(floats, shares)};
  }

  // Each chunk but the first adds to what the one before it wrote.
  void aim(TileProduct& product, const Strip& sums, int64_t index) const {
    product.out = sums.sums;
    product.finish = destination_.finish(sums.row, sums.column);
    if (index + 1 < chunks_.count()) product.finish.activation = Activation::kNone;
    if (index == 0) return;
    product.finish.bias = nullptr;
    product.finish.addend = product.out;
    product.finish.addend_pitch = product.out_pitch;
  }

  // Passes all of a block's rows over one chunk of its panels.
  void sweep(const Block& block, Strip waiting, int64_t index, const Lookahead& lookahead,
             TileProduct product) const {
    const Chunk chunk = chunks_[index];
    const bool is_last = index + 1 == chunks_.count();
    const int64_t intervals = chunk.segments * (chunk.depth / kPrefetchInterval);
    const Multiplier& multiplier = packer_.multiplier();
    const int64_t all_intervals = intervals * divide_up(block.rows, multiplier.tile_rows);
    product.prefetch = reinterpret_cast<const char*>(lookahead.start);
    product.prefetch_step =
        intervals > 0 ? divide_up(lookahead.floats * sizeof(float), all_intervals) : 0;

    const float* rows[Chunk::kMaxSegments * kTileRows];
    blocking::RowTable table(factors_, block.batch, chunk, rows, multiplier.tile_rows);
    Finish& finish = product.finish;
    aim(product, waiting, index);
    Rounding rounding;
    if (is_last && rounds_) {
      destination_.round_in_registers(waiting.row, waiting.column, finish, rounding);
      product.rounding = &rounding;
    }
    waiting.rows = 0;
    const int64_t width = packer_.padded(block.columns);
    // Sums that are made in one go can use the same few lines of scratch over and over.
    const bool starts_over = destination_.is_late() && chunks_.count() == 1;
    for (int64_t done = 0; done < block.rows;) {
      const int count = next_tile_rows(block.rows - done, multiplier.tile_rows);
      product.rows = table.locate(block.row + done, count);
      product.row_count = count;
      multiplier.multiply(product);
      product.prefetch += product.prefetch_step * intervals;
      if (finish.addend != nullptr) finish.addend += count * finish.addend_pitch;
      done += count;
      if (product.rounding != nullptr) {
        rounding.skip_rows(count);
        continue;
      }

      product.out += count * product.out_pitch;
      waiting.rows += count;
      if (is_last &&
          (waiting.rows * width >= Destination::kProgramElements || done == block.rows)) {
        destination_.complete(waiting);
        if (starts_over) product.out = waiting.sums;
        waiting.sums = product.out;
        waiting.row += std::exchange(waiting.rows, 0);
      }
    }
  }

  const Gemm& gemm_;
  const Factors& factors_;
  const Packer& packer_;
  const Destination& destination_;
  Chunks chunks_;
  Blocks blocks_;
  int64_t panel_floats_;
  bool rounds_;  // in the registers
};

}  // namespace

bool are_factors(const TensorView& left, const TensorView& right) {
  return (has_float_rows(left) && widens_to_float(right.dtype)) ||
         (has_pair_rows(left) && has_pair_rows(right));
}

FactorViews FactorViews::of(const KernelCall& call, const Packer& packer) {
  if (packer.takes_pairs()) return {as_words(call.input(0)), as_words(call.input(1))};
  TensorView left = call.input(0);
  if (left.dtype != DType::kFloat32) {
    left.dtype = DType::kFloat32;
    int64_t stride = 1;
    for (int axis = left.rank - 1; axis >= 0; --axis) {
      left.strides[axis] = stride;
      stride *= left.shape[axis];
    }
  }
  return {left, call.input(1)};
}

Status run_gemm(const Gemm& gemm, FactorViews& views, const Factors& factors, const Packer& packer,
                const Destination& destination, const KernelCall& call) {
  if (packer.multiplier().has_tiles()) return run_strips(gemm, factors, packer, destination, call);

  const GemmRun run(gemm, factors, packer, destination, call.pool.thread_count());
  const bool widens = !packer.takes_pairs() && call.input(0).dtype != DType::kFloat32;
  INGOT_TRY(call.scratch.reserve(run.scratch_bytes(),
                                 widens ? views.left.element_count() * sizeof(float) : 0));
  if (widens) {
    views.left.data = call.scratch.shared<float>();
    copy_tensor(call.input(0), views.left, call.pool, packer.isa());
  }
  call.pool.for_each(run.task_count(), [&](int64_t task, int thread) {
    run.run_task(task, call.scratch.of_thread<float>(thread));
  });
  return {};
}

}  // namespace ingot::cpu

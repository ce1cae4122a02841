// A task is a block of rows by a block of columns. For each chunk of the sum, the block's panels
// stay in the second-level cache while tiles of rows pass over them, and the panels that the thread
// will need next are prefetched.
#include "backends/cpu/run/fast/gemm.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/run/kernels/elementwise.h"

namespace ingot::cpu {
namespace {
inline int64_t knob(const char* n, int64_t d) {
  const char* v = getenv(n);
  return v ? atol(v) : d;
}

const int64_t kKC = knob("KC", 1024);
const int64_t kBlockScale = knob("BS", 100);
const int64_t kPf = knob("PF", 1);
const int64_t kMaxBlockRows = knob("MC", 384);
// Fewer rows than this give a block's panels too little use to hide fetching the next.
const int64_t kMinBlockRows = knob("MINMC", 48);
// Several tasks a thread let the others make up for one that is slow.
const int64_t kTasksPerThread = knob("TPT", 8);
// Multiplications that are worth handing to another thread.
constexpr int64_t kMinTaskWork = 1 << 16;

// Words in a cache line.
constexpr int64_t kPieceGrain = 16;

// How the sum is cut up. It depends on the shape alone, so results do not vary with the threads.
class Chunks {
 public:
  Chunks(const Gemm& gemm, const Multiplier& multiplier)
      : segments_(gemm.segments), depth_(gemm.depth) {
    const int64_t depth = std::max<int64_t>(depth_, 1);
    const int64_t most = std::min(kKC, multiplier.tile_depth);
    piece_depth_ = round_up_to(even_piece(depth, most), kPieceGrain);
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
int64_t fitting_panels(const Gemm& gemm, const Packer& packer) {
  const int64_t width = packer.panel_width(gemm.columns);
  const int64_t panel_bytes =
      std::max<int64_t>(Chunks(gemm, packer.multiplier()).largest(), 1) * width * sizeof(float);
  return std::clamp<int64_t>(packer.multiplier().block_bytes * kBlockScale / 100 / panel_bytes, 1,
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
    split(std::min(worthwhile, divide_up(threads * kTasksPerThread, gemm.batches)), min_rows,
          threads);
    split(std::min(worthwhile, divide_up(threads, gemm.batches)), tile_rows_, threads);
  }

  int64_t count() const { return gemm_.batches * row_blocks_ * column_blocks_; }
  int64_t row_blocks() const { return row_blocks_; }
  int64_t panel_width() const { return panel_width_; }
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
        blocks_(gemm, packer, threads) {}

  int64_t task_count() const { return blocks_.count(); }

  void run_task(int64_t task, float* scratch) const {
    const Block block = blocks_[task];
    for (int64_t index = 0; index < chunks_.count(); ++index) {
      const Chunk chunk = chunks_[index];
      TileProduct product = {.segments = chunk.segments,
                             .depth = chunk.depth,
                             .panel_width = blocks_.panel_width(),
                             .columns = block.columns,
                             .out_pitch = destination_.pitch(),
                             .workspace = scratch};
      if (gemm_.panels != nullptr) {
        product.panels = panels_of(block);
        product.panel_depth = gemm_.segments * gemm_.depth;
        product.first_step = chunks_.first_step(chunk);
        sweep(block, index, kPf ? look_ahead(task, block, index) : Lookahead{}, product);
      } else {
        float* panels = scratch + packer_.multiplier().workspace_floats;
        product.panels = panels;
        product.panel_depth = chunk.segments * chunk.depth;
        packer_.pack(factors_.right(block.batch).at(chunks_.first_step(chunk), block.column),
                     product.panel_depth, block.columns, product.panel_width, panels);
        sweep(block, index, {}, product);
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

  // Passes all of a block's rows over one chunk of its panels.
  void sweep(const Block& block, int64_t index, const Lookahead& lookahead,
             TileProduct& product) const {
    const Chunk chunk = chunks_[index];
    const bool is_last = index + 1 == chunks_.count();
    const int64_t intervals = chunk.segments * (chunk.depth / kPrefetchInterval);
    const Multiplier& multiplier = packer_.multiplier();
    const int64_t all_intervals = intervals * divide_up(block.rows, multiplier.tile_rows);
    product.prefetch = reinterpret_cast<const char*>(lookahead.start);
    product.prefetch_step =
        intervals > 0 ? divide_up(lookahead.floats * sizeof(float), all_intervals) : 0;

    const float* rows[Chunk::kMaxSegments * kAmxTileRows];
    product.rows = rows;
    const int64_t first_row = block.batch * gemm_.batch_rows + block.row;
    const int64_t column = block.batch * gemm_.batch_columns + block.column;
    int64_t delivered = 0;
    for (int64_t done = 0; done < block.rows;) {
      const int count = next_tile_rows(block.rows - done, multiplier.tile_rows);
      factors_.locate(block.batch, block.row + done, count, chunk, rows, multiplier.tile_rows);
      product.row_count = count;
      product.out = destination_.sums(first_row + done, column);
      product.finish = destination_.finish(first_row + done, column);
      product.finish.clamps &= is_last;
      if (index > 0) {
        product.finish.bias = nullptr;
        product.finish.addend = product.out;
        product.finish.addend_pitch = product.out_pitch;
      }
      multiplier.multiply(product);
      product.prefetch += product.prefetch_step * intervals;

      done += count;
      const int64_t waiting = done - delivered;
      if (is_last &&
          (done == block.rows || waiting * block.columns >= Destination::kProgramElements)) {
        destination_.run_program(first_row + delivered, column, waiting, block.columns);
        delivered = done;
      }
    }
  }

  const Gemm& gemm_;
  const Factors& factors_;
  const Packer& packer_;
  const Destination& destination_;
  Chunks chunks_;
  Blocks blocks_;
};

}  // namespace

bool are_factors(const TensorView& left, const TensorView& right) {
  return (has_float_rows(left) && widens_to_float(right.dtype)) ||
         (has_pair_rows(left) && has_pair_rows(right));
}

Status FactorViews::read(const KernelCall& call, const Packer& packer, bool is_packed) {
  left = packer.takes_pairs() ? as_words(call.input(0)) : call.input(0);
  right = packer.takes_pairs() ? as_words(call.input(1)) : call.input(1);
  const Multiplier& multiplier = packer.multiplier();
  const bool widens = left.dtype != DType::kFloat32;
  INGOT_TRY(call.scratch.reserve(
      multiplier.workspace_floats * sizeof(float) + (is_packed ? 0 : multiplier.block_bytes),
      widens ? left.element_count() * sizeof(float) : 0));
  if (!widens) return {};

  left.data = call.scratch.shared<float>();
  left.dtype = DType::kFloat32;
  int64_t stride = 1;
  for (int axis = left.rank - 1; axis >= 0; --axis) {
    left.strides[axis] = stride;
    stride *= left.shape[axis];
  }
  copy_tensor(call.input(0), left, call.pool, packer.isa());
  return {};
}

void run_gemm(const Gemm& gemm, const Factors& factors, const Packer& packer,
              const Destination& destination, const KernelCall& call) {
  const GemmRun run(gemm, factors, packer, destination, call.pool.thread_count());
  call.pool.for_each(run.task_count(), [&](int64_t task, int thread) {
    run.run_task(task, call.scratch.of_thread<float>(thread));
  });
}

}  // namespace ingot::cpu

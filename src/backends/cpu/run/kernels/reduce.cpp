#include <cstdlib>

#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/loop_nest.h"
#include "backends/cpu/run/row_functions.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kMostLanes = 128;
constexpr int64_t kLongestRunAcross = 32;
constexpr int64_t kBlockElements = kMostLanes * kLongestRunAcross;
constexpr int64_t kLongestRun = 1024;
constexpr int64_t kShortRun = 16;
constexpr int64_t kEnoughTasks = 32;

// Reduces blocks, each of which adds a short run to the totals of several outputs, called lanes.
// Totals of floats are doubles, so the error does not grow with the number of elements.
template <typename T>
class Reducer {
 public:
  Reducer(const KernelCall& call, Reduction reduction, LoopNest& kept, LoopNest& reduced)
      : call_(call),
        reduction_(reduction),
        element_count_(reduced.count()),
        lanes_(kept.take_inner()),
        run_(reduced.take_inner()),
        kept_(kept),
        reduced_(reduced) {
    // Short runs that lie end to end, as a group's channels do, fill vectors together.
    if (run_.strides[0] == 1 && run_.size > 1 && run_.size <= kLongestRunAcross &&
        reduced.depth() > 0 && lanes_.strides[0] == run_.size) {
      fold_ = run_.size;
      run_ = reduced.take_inner();
    }
    const bool lanes_are_closer = std::abs(lanes_.strides[0]) < std::abs(run_.strides[0]);
    is_across_ = fold_ > 1 || (lanes_.size > 1 && (lanes_are_closer || run_.size < kShortRun));
    if (is_across_) {
      block_run_ = std::clamp<int64_t>(run_.size, 1, kLongestRunAcross);
      block_lanes_ = std::min(lanes_.size, kMostLanes / fold_);
    } else {
      block_run_ = std::clamp<int64_t>(run_.size, 1, kLongestRun);
      block_lanes_ = std::min({lanes_.size, kMostLanes, kBlockElements / block_run_});
    }
    lane_blocks_ = divide_up(lanes_.size, block_lanes_);
    run_blocks_ = divide_up(run_.size, block_run_);
  }

  Status run() const {
    const int64_t groups = kept_.count() * lane_blocks_;
    const int64_t blocks = reduced_.count() * run_blocks_;
    const int64_t group_elements = block_lanes_ * element_count_;
    // A few long reductions are cut into parts, by a rule that ignores the number of threads.
    const int64_t parts = std::min({kEnoughTasks / groups, group_elements / kTaskElements, blocks});
    if (parts > 1) return run_in_parts(groups, blocks, parts);

    call_.pool.for_each_range(groups, items_per_task(group_elements),
                              [&](int64_t begin, int64_t end, int) {
                                Total totals[kMostLanes];
                                for (int64_t group = begin; group < end; ++group) {
                                  accumulate(group, 0, blocks, totals);
                                  finish(group, totals);
                                }
                              });
    return {};
  }

 private:
  using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

  // Up to `block_lanes_` outputs.
  struct Group {
    int64_t offsets[2];  // in x and y
    int64_t lanes;
  };

  Status run_in_parts(int64_t groups, int64_t blocks, int64_t parts) const {
    INGOT_TRY(call_.scratch.reserve(0, groups * parts * kMostLanes * sizeof(Total)));
    const Rows<Total> totals{call_.scratch.template shared<Total>(), kMostLanes};
    call_.pool.for_each(groups * parts, [&](int64_t task, int) {
      const int64_t part = task / groups;
      accumulate(task % groups, blocks * part / parts, blocks * (part + 1) / parts, totals[task]);
    });
    for (int64_t group = 0; group < groups; ++group) {
      for (int64_t part = 1; part < parts; ++part) {
        add_to(totals[group], totals[part * groups + group], block_lanes_);
      }
      finish(group, totals[group]);
    }
    return {};
  }

  Group locate(int64_t index) const {
    Group group;
    kept_.locate(index / lane_blocks_, group.offsets);
    const int64_t lane = index % lane_blocks_ * block_lanes_;
    for (int k = 0; k < 2; ++k) group.offsets[k] += lane * lanes_.strides[k];
    group.lanes = std::min(block_lanes_, lanes_.size - lane);
    return group;
  }

  void accumulate(int64_t index, int64_t first_block, int64_t end_block, Total* totals) const {
    const TensorView& x = call_.input(0);
    const Group group = locate(index);
    const int64_t columns = group.lanes * fold_;
    std::fill_n(totals, block_lanes_ * fold_, identity_of<Total>(reduction_, x.dtype));
    for (int64_t block = first_block; block < end_block; ++block) {
      int64_t offset = 0;
      reduced_.locate(block / run_blocks_, &offset);
      const int64_t start = block % run_blocks_ * block_run_;
      offset += group.offsets[0] + start * run_.strides[0];
      const int64_t length = std::min(block_run_, run_.size - start);
      T results[kMostLanes];
      if (is_across_) {
        const int64_t stride = fold_ > 1 ? 1 : lanes_.strides[0];
        reduce_block(tile_of(x, offset, run_.strides[0], stride), length, columns, results);
      } else {
        reduce_block(tile_of(x, offset, lanes_.strides[0], run_.strides[0]), group.lanes, length,
                     results);
      }
      add_to(totals, results, columns);
    }
    for (int64_t lane = 0; fold_ > 1 && lane < group.lanes; ++lane) {
      totals[lane] = totals[lane * fold_];
      for (int64_t k = 1; k < fold_; ++k) add_to(totals + lane, totals + lane * fold_ + k, 1);
    }
  }

  void reduce_block(const Tile& tile, int64_t rows, int64_t columns, T* results) const {
    alignas(64) T buffer[kBlockElements];
    const Rows<T> x = read_rows(call_.isa, tile, rows, columns, buffer);
    if constexpr (std::is_same_v<T, float>) {
      const auto reduce = is_across_ ? INGOT_FOR_ISA(call_.isa, reduce_columns)
                                     : INGOT_FOR_ISA(call_.isa, reduce_rows);
      reduce(reduction_, {x.data, x.pitch, rows, columns}, results);
    } else if (is_across_) {
      std::copy_n(x[0], columns, results);
      for (int64_t row = 1; row < rows; ++row) add_to(results, x[row], columns);
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        T total = x[row][0];
        for (int64_t k = 1; k < columns; ++k) total = combine(reduction_, total, x[row][k]);
        results[row] = total;
      }
    }
  }

  template <typename Value>
  void add_to(Total* totals, const Value* values, int64_t count) const {
    if (reduction_ == Reduction::kSum || reduction_ == Reduction::kMean) {
      for (int64_t k = 0; k < count; ++k) totals[k] = add<Total>(totals[k], values[k]);
    } else {
      for (int64_t k = 0; k < count; ++k)
        totals[k] = combine<Total>(reduction_, totals[k], values[k]);
    }
  }

  void finish(int64_t index, Total* totals) const {
    const Group group = locate(index);
    if (reduction_ == Reduction::kMean) {
      for (int64_t k = 0; k < group.lanes; ++k) totals[k] = mean_of(totals[k], element_count_);
    }
    const Tile y = tile_of(call_.output(), group.offsets[1], 0, lanes_.strides[1]);
    store_tile<Total>(call_.isa, {totals, 0}, y, 1, group.lanes);
  }

  const KernelCall& call_;
  Reduction reduction_;
  int64_t element_count_;  // behind each output
  Loop lanes_;
  Loop run_;
  const LoopNest& kept_;
  const LoopNest& reduced_;
  int64_t fold_ = 1;  // how many neighbouring columns make a lane
  bool is_across_;    // vectors hold several lanes, rather than a piece of one run
  int64_t block_lanes_;
  int64_t block_run_;
  int64_t lane_blocks_;
  int64_t run_blocks_;
};

class ReduceKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    reduction_ = static_cast<Reduction>(setup.step.attributes().integer("reduction"));
    for (const int64_t axis : setup.step.attributes().integers("axes")) {
      if (axis < 0 || axis >= kMaxRank) return malformed_step();
      axes_ |= 1U << axis;
    }
    return {};
  }

  bool suits(const Operands& operands) const override {
    return operands.input_count() == 1 && operands.output_count() == 1 &&
           same_shape(operands.input(0), operands.output(), axes_);
  }

  Status run(const KernelCall& call) const override {
    const TensorView* operands[] = {&call.input(0), &call.output()};
    LoopNest kept(operands, 2, ~axes_);
    LoopNest reduced(operands, 1, axes_);
    for (LoopNest* nest : {&kept, &reduced}) {
      nest->sort();
      nest->merge();
    }
    return with_compute_type(call.input(0).dtype, [&]<typename T>(T) {
      return Reducer<T>(call, reduction_, kept, reduced).run();
    });
  }

 private:
  Reduction reduction_ = Reduction::kSum;
  uint32_t axes_ = 0;
};

}  // namespace

Status make_reduce(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<ReduceKernel>(setup, kernel);
}

}  // namespace ingot::cpu

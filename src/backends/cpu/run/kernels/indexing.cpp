// Gather and scatter. Both pair each slice of a "packed" tensor, which is the result or the
// updates, with the slice of the data that the indices pick.
#include <atomic>
#include <cinttypes>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/loop_nest.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kMostPicks = 256;
constexpr int64_t kShortRun = 8;

// Neighbouring slices of the packed tensor, and where each lies in the data.
struct Picks {
  int64_t count;
  int64_t packed_offset;
  int64_t packed_stride;
  int64_t data_offsets[kMostPicks];
};

class Indexer {
 public:
  Indexer(const KernelCall& call, const TensorView& packed, const TensorView& data, bool wraps)
      : call_(call),
        data_(data),
        wraps_(wraps),
        index_count_(call.input_count() - 1),
        batch_(index_count_ + 1),
        slice_(2) {
    const int batch_rank = packed.rank - (data.rank - index_count_);
    for (int axis = 0; axis < batch_rank; ++axis) {
      Loop loop{packed.shape[axis], {packed.strides[axis]}};
      for (int k = 1; k <= index_count_; ++k) loop.strides[k] = call.input(k).strides[axis];
      batch_.add(loop);
    }
    for (int axis = batch_rank; axis < packed.rank; ++axis) {
      const int64_t data_stride = data.strides[axis - batch_rank + index_count_];
      slice_.add({packed.shape[axis], {packed.strides[axis], data_stride}});
    }
    // The batch is not sorted, so that the last of two updates to one place wins.
    batch_.merge();
    slice_.sort();
    slice_.merge();
    block_picks_ = std::min(kMostPicks, std::max(items_per_task(slice_.count()), kShortRun));
    picks_ = batch_.take_inner();
    run_ = slice_.take_inner();
    blocks_in_line_ = divide_up(picks_.size, block_picks_);
  }

  int64_t block_count() const { return batch_.count() * blocks_in_line_; }
  int64_t block_elements() const {
    return std::min(block_picks_, picks_.size) * slice_.count() * run_.size;
  }

  // A slice is made of runs. In both, operand 0 is the packed tensor and operand 1 the data.
  const LoopNest& slice() const { return slice_; }
  const Loop& run() const { return run_; }

  // Gives false at the first index that is out of range, which `status` then describes.
  bool resolve(int64_t block, Picks& picks) const {
    int64_t offsets[kMostOperands];
    batch_.locate(block / blocks_in_line_, offsets);
    const int64_t first = block % blocks_in_line_ * block_picks_;
    picks.count = std::min(block_picks_, picks_.size - first);
    picks.packed_stride = picks_.strides[0];
    picks.packed_offset = offsets[0] + first * picks_.strides[0];
    std::fill_n(picks.data_offsets, picks.count, 0);
    for (int axis = 0; axis < index_count_; ++axis) {
      const int64_t step = picks_.strides[axis + 1];
      const auto* indices = static_cast<const int64_t*>(call_.input(axis + 1).data) +
                            offsets[axis + 1] + first * step;
      if (!add_offsets(axis, indices, step, picks)) return false;
    }
    return true;
  }

  Status status() const {
    if (!has_failed_) return {};
    return fail(INGOT_INDEX_OUT_OF_RANGE,
                "index %" PRId64 " is out of range for an axis of size %" PRId64, bad_index_,
                bad_axis_size_);
  }

 private:
  bool add_offsets(int axis, const int64_t* indices, int64_t step, Picks& picks) const {
    const int64_t size = data_.shape[axis];
    const int64_t stride = data_.strides[axis];
    const int64_t wrap = wraps_ ? size : 0;
    for (int64_t pick = 0, count = picks.count; pick < count; ++pick) {
      const int64_t given = indices[pick * step];
      const int64_t index = given < 0 ? given + wrap : given;
      if (index < 0 || index >= size) {
        if (!has_failed_.exchange(true)) {
          bad_index_ = given;
          bad_axis_size_ = size;
        }
        return false;
      }
      picks.data_offsets[pick] += index * stride;
    }
    return true;
  }

  const KernelCall& call_;
  const TensorView& data_;
  bool wraps_;
  int index_count_;
  LoopNest batch_;
  LoopNest slice_;
  Loop picks_;
  Loop run_;
  int64_t block_picks_;
  int64_t blocks_in_line_;

  mutable std::atomic<bool> has_failed_{false};
  mutable int64_t bad_index_ = 0;
  mutable int64_t bad_axis_size_ = 0;
};

// Moves one element of each pick.
template <size_t Bytes>
void move_across(const Picks& picks, void* packed, void* data, bool gathers) {
  const int64_t stride = picks.packed_stride;
  for (int64_t pick = 0, count = picks.count; pick < count; ++pick) {
    std::byte* here = static_cast<std::byte*>(packed) + pick * stride * Bytes;
    std::byte* there = static_cast<std::byte*>(data) + picks.data_offsets[pick] * Bytes;
    std::memcpy(gathers ? here : there, gathers ? there : here, Bytes);
  }
}

// Calls visit(packed, data) with each run of a slice, as tiles whose rows are picks and offsets.
template <typename Visit>
void for_each_run(const Indexer& indexer, const Picks& picks, const TensorView& packed,
                  const TensorView& data, const Visit& visit) {
  const Loop& run = indexer.run();
  for (int64_t index = 0, count = indexer.slice().count(); index < count; ++index) {
    int64_t offsets[2];
    indexer.slice().locate(index, offsets);
    visit(tile_of(packed, picks.packed_offset + offsets[0], picks.packed_stride, run.strides[0]),
          tile_of(data, offsets[1], 1, run.strides[1]));
  }
}

void move_runs(Isa isa, const Picks& picks, const Tile& packed, const Tile& data, int64_t length,
               bool gathers) {
  const bool picks_are_closer =
      picks.count > 1 && std::abs(packed.row_stride) < std::abs(packed.column_stride);
  if (length < kShortRun || picks_are_closer) {
    const int bytes = size_of(data.dtype);
    const auto move = bytes == 1   ? move_across<1>
                      : bytes == 2 ? move_across<2>
                      : bytes == 4 ? move_across<4>
                                   : move_across<8>;
    for (int64_t k = 0; k < length; ++k)
      move(picks, packed.at(0, k).data, data.at(0, k).data, gathers);
    return;
  }
  for (int64_t pick = 0; pick < picks.count; ++pick) {
    const Tile here = packed.at(pick, 0);
    const Tile there = data.at(picks.data_offsets[pick], 0);
    INGOT_FOR_ISA(isa, copy_tile)(gathers ? there : here, gathers ? here : there, 1, length);
  }
}

template <typename T>
void combine_runs(Isa isa, Reduction reduction, const Picks& picks, const Tile& updates,
                  const Tile& data, int64_t length) {
  constexpr int64_t kPiece = 256;
  T update_buffer[kPiece];
  T data_buffer[kPiece];
  for (int64_t pick = 0; pick < picks.count; ++pick) {
    for (int64_t start = 0; start < length; start += kPiece) {
      const int64_t count = std::min(kPiece, length - start);
      const Tile target = data.at(picks.data_offsets[pick], start);
      const T* values = read_rows(isa, updates.at(pick, start), 1, count, update_buffer).data;
      T* totals = read_rows(isa, target, 1, count, data_buffer).data;
      for (int64_t k = 0; k < count; ++k) totals[k] = combine(reduction, totals[k], values[k]);
      if (totals == data_buffer) store_tile<T>(isa, {totals, 0}, target, 1, count);
    }
  }
}

bool shapes_agree(const Operands& operands, const TensorView& packed, const TensorView& data) {
  const int index_count = operands.input_count() - 1;
  const int batch_rank = packed.rank - (data.rank - index_count);
  if (index_count > data.rank || batch_rank < 0 || packed.dtype != data.dtype) return false;
  for (int k = 1; k <= index_count; ++k) {
    const TensorView& indices = operands.input(k);
    if (indices.dtype != DType::kInt64 || indices.rank != batch_rank ||
        !std::equal(indices.shape, indices.shape + batch_rank, packed.shape)) {
      return false;
    }
  }
  return std::equal(data.shape + index_count, data.shape + data.rank, packed.shape + batch_rank);
}

class GatherKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    wraps_ = setup.step.attributes().integer("wrap_negative") != 0;
    return {};
  }

  bool suits(const Operands& operands) const override {
    return operands.input_count() >= 1 && operands.output_count() == 1 &&
           shapes_agree(operands, operands.output(), operands.input(0));
  }

  Status run(const KernelCall& call) const override {
    const TensorView& data = call.input(0);
    const Indexer indexer(call, call.output(), data, wraps_);
    const auto gather = [&](int64_t begin, int64_t end, int) {
      Picks picks;
      for (int64_t block = begin; block < end && indexer.resolve(block, picks); ++block) {
        for_each_run(indexer, picks, call.output(), data, [&](const Tile& to, const Tile& from) {
          move_runs(call.isa, picks, to, from, indexer.run().size, true);
        });
      }
    };
    call.pool.for_each_range(indexer.block_count(), items_per_task(indexer.block_elements()),
                             gather);
    return indexer.status();
  }

 private:
  bool wraps_ = false;
};

class ScatterKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    wraps_ = setup.step.attributes().integer("wrap_negative") != 0;
    reduction_ = static_cast<Reduction>(setup.step.attributes().integer("reduction"));
    return {};
  }

  bool suits(const Operands& operands) const override {
    return operands.input_count() >= 1 && operands.output_count() == 1 &&
           shapes_agree(operands, operands.input(0), operands.output());
  }

  // One thread does it all, since updates may meet in one place.
  Status run(const KernelCall& call) const override {
    const TensorView& updates = call.input(0);
    if (updates.element_count() == 0) return {};
    const Indexer indexer(call, updates, call.output(), wraps_);
    Picks picks;
    // The data may be a session's state, which a bad index must leave as it was.
    for (int64_t block = 0; block < indexer.block_count(); ++block) {
      if (!indexer.resolve(block, picks)) return indexer.status();
    }
    const int64_t length = indexer.run().size;
    for (int64_t block = 0; block < indexer.block_count() && indexer.resolve(block, picks);
         ++block) {
      for_each_run(indexer, picks, updates, call.output(), [&](const Tile& from, const Tile& to) {
        if (reduction_ == Reduction::kNone)
          return move_runs(call.isa, picks, from, to, length, false);
        with_compute_type(to.dtype, [&]<typename T>(T) {
          combine_runs<T>(call.isa, reduction_, picks, from, to, length);
        });
      });
    }
    return indexer.status();
  }

 private:
  bool wraps_ = false;
  Reduction reduction_ = Reduction::kNone;
};

}  // namespace

Status make_gather(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<GatherKernel>(setup, kernel);
}

Status make_scatter(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<ScatterKernel>(setup, kernel);
}

}  // namespace ingot::cpu

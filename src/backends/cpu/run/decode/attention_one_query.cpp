// Attention for one query, with ranges of keys or with no mask. Each key is used once, so nothing
// is packed. A task takes one chunk of a group's keys, and a second pass merges the chunks.
#include <algorithm>
#include <limits>

#include "backends/cpu/run/decode/one_query.h"
#include "backends/cpu/run/fast/attention.h"
#include "backends/cpu/run/fast/attention_operands.h"
#include "backends/cpu/run/fast/panels.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

constexpr RunningSoftmax kNoKeys = {-std::numeric_limits<float>::infinity(), 0};

class OneQueryRun {
 public:
  OneQueryRun(const KernelCall& call, float scale)
      : call_(call),
        products_(INGOT_FOR_ISA(call.isa, kOneQueryRoutines)),
        routines_(INGOT_FOR_ISA(call.isa, kAttentionRoutines)),
        copy_(INGOT_FOR_ISA(call.isa, copy_tile)),
        scale_(scale),
        batches_(call.input(0).shape[0]),
        groups_(call.input(1).shape[1]),
        heads_(call.input(0).shape[1] / groups_),
        depth_(call.input(1).shape[3]),
        width_(call.input(2).shape[3]) {
    for (int64_t batch = 0; batch < batches_; ++batch) {
      const KeyRange range = key_range(call, batch, 0);
      chunks_ = std::max(chunks_, divide_up(range.end - range.first, kChunkKeys));
    }
  }

  Status run() const {
    const int64_t own_floats =
        std::max(heads_ * (depth_ + kChunkKeys), width_ + round_up_to(chunks_, kLineFloats));
    const int64_t tasks = batches_ * groups_ * chunks_;
    INGOT_TRY(call_.scratch.reserve(own_floats * sizeof(float),
                                    tasks * partial_floats() * sizeof(float)));
    call_.pool.for_each(tasks, [&](int64_t task, int thread) {
      attend(task, call_.scratch.of_thread<float>(thread));
    });
    const int64_t grain = divide_up(kTaskElements, chunks_ * width_);
    call_.pool.for_each_range(batches_ * groups_ * heads_, grain,
                              [&](int64_t first, int64_t end, int thread) {
                                for (int64_t head = first; head < end; ++head) {
                                  merge(head, call_.scratch.of_thread<float>(thread));
                                }
                              });
    return {};
  }

 private:
  // A task leaves its heads' sums, and then their softmaxes.
  int64_t partial_floats() const { return round_up_to(heads_ * (width_ + 2), kLineFloats); }
  float* sums_of(int64_t task) const {
    return call_.scratch.shared<float>() + task * partial_floats();
  }
  RunningSoftmax& softmax_of(int64_t task, int64_t head) const {
    return reinterpret_cast<RunningSoftmax*>(sums_of(task) + heads_ * width_)[head];
  }

  void attend(int64_t task, float* scratch) const {
    const int64_t batch = task / chunks_ / groups_;
    const int64_t group = task / chunks_ % groups_;
    const KeyRange range = key_range(call_, batch, 0);
    const int64_t key = std::min(range.first + task % chunks_ * kChunkKeys, range.end);
    const int64_t count = std::min<int64_t>(kChunkKeys, range.end - key);
    const KeyChunk keys = {head_of(call_.input(1), batch, group).at(key, 0), count, depth_, heads_};
    const KeyChunk values = {head_of(call_.input(2), batch, group).at(key, 0), count, width_,
                             heads_};

    float* queries = scratch;
    float* scores = scratch + heads_ * depth_;
    Tile given = head_of(call_.input(0), batch, group * heads_);
    given.row_stride = call_.input(0).strides[1];
    copy_(given, {queries, DType::kFloat32, depth_}, heads_, depth_);
    routines_.scale(queries, heads_ * depth_, scale_);
    products_.score(keys, values, queries, scores);
    for (int64_t head = 0; head < heads_; ++head) {
      RunningSoftmax& softmax = softmax_of(task, head) = kNoKeys;
      routines_.weigh({.scores = scores + head * kChunkKeys,
                       .count = count,
                       .visible = &count,
                       .softmaxes = &softmax});
    }
    products_.blend(values, scores, sums_of(task));
  }

  // The chunks are weighed by a softmax of their largest scores. `index` counts every batch's
  // heads.
  void merge(int64_t index, float* scratch) const {
    const int64_t first_task = index / heads_ * chunks_;
    const int64_t head = index % heads_;
    float* sums = scratch;
    float* weights = scratch + width_;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      weights[chunk] = softmax_of(first_task + chunk, head).max;
    }
    RunningSoftmax of_chunks = kNoKeys;
    routines_.weigh(
        {.scores = weights, .count = chunks_, .visible = &chunks_, .softmaxes = &of_chunks});
    float total = 0;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      total += weights[chunk] * softmax_of(first_task + chunk, head).total;
    }

    const Tile partials = {sums_of(first_task) + head * width_, DType::kFloat32, partial_floats()};
    products_.blend({partials, chunks_, width_, 1}, weights, sums);
    routines_.scale(sums, width_, total == 0 ? 0 : 1 / total);
    const int64_t all_heads = groups_ * heads_;
    copy_({sums}, head_of(call_.output(), index / all_heads, index % all_heads), 1, width_);
  }

  const KernelCall& call_;
  const OneQueryRoutines& products_;
  const AttentionRoutines& routines_;
  CopyTile copy_;
  float scale_;
  int64_t batches_;
  int64_t groups_;
  int64_t heads_;  // of a group
  int64_t depth_;
  int64_t width_;
  int64_t chunks_ = 1;  // of the longest range
};

class OneQueryAttention final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    const bool has_inputs = setup.typical.input_count() == 3 || has_key_ranges(setup.typical);
    if (!has_inputs || setup.typical.output_count() != 1 || !setup.step.program().empty()) {
      return malformed_step();
    }
    scale_ = static_cast<float>(setup.step.attributes().real("scale"));
    return {};
  }

  bool suits(const Operands& operands) const override {
    const auto has_whole_rows = [](const TensorView& cache) {
      return cache.strides[3] == 1 && cache.shape[3] % kOneQueryColumns == 0;
    };
    return suits_attention(operands) && operands.input(0).shape[2] == 1 &&
           has_whole_rows(operands.input(1)) && has_whole_rows(operands.input(2));
  }

  Status run(const KernelCall& call) const override { return OneQueryRun(call, scale_).run(); }

 private:
  float scale_ = 1;
};

}  // namespace

Status make_attention_one_query(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<OneQueryAttention>(setup, kernel);
}

}  // namespace ingot::cpu

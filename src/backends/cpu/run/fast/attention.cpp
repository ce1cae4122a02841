// Op::kAttention and Op::kRangedAttention, with any strides. A task takes a block of queries
// through the keys a block at a time, rescaling its sums as the softmax's maximum grows, so only a
// few rows of scores ever exist.
#include "backends/cpu/run/fast/attention.h"

#include <algorithm>
#include <limits>

#include "backends/cpu/run/fast/attention_operands.h"
#include "backends/cpu/run/fast/attention_plan.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

using attention::kScorePitch;
using attention::Shapes;
using attention::Workspace;

// Rows that a thread will copy soon. Those of one head lie far apart, so the processor does not
// foresee them; fetching one with each row of scores hides the wait.
class UpcomingRows {
 public:
  UpcomingRows() = default;
  UpcomingRows(const Tile& tile, int64_t rows, int64_t columns)
      : next_(static_cast<const char*>(tile.data)),
        left_(tile.column_stride == 1 ? rows : 0),
        pitch_(tile.row_stride * size_of(tile.dtype)),
        bytes_(columns * size_of(tile.dtype)) {}

  void prefetch_one() {
    if (left_-- <= 0) return;
    for (int64_t byte = 0; byte < bytes_; byte += kLineBytes)
      __builtin_prefetch(next_ + byte, 0, 2);
    next_ += pitch_;
  }

 private:
  const char* next_ = nullptr;
  int64_t left_ = 0;
  int64_t pitch_ = 0;
  int64_t bytes_ = 0;
};

struct Settings {
  Packer packer;
  const AttentionRoutines* routines = nullptr;
  float scale = 1;
  bool is_causal = false;
};

class Task {
 public:
  Task(const Settings& settings, const Operands& operands, const Shapes& shapes,
       const Workspace& workspace, float* scratch, int64_t index)
      : settings_(settings),
        packer_(settings.packer),
        operands_(operands),
        shapes_(shapes),
        space_(workspace),
        scratch_(scratch),
        batch_(index / shapes.query_blocks * shapes.task_heads / shapes.heads),
        head_(index / shapes.query_blocks * shapes.task_heads % shapes.heads),
        query_(index % shapes.query_blocks * shapes.block_queries),
        queries_(std::min(shapes.block_queries, shapes.queries - query_)),
        rows_(shapes.task_heads * queries_),
        key_panel_width_(packer_.panel_width(shapes.block_keys)),
        value_panel_width_(packer_.panel_width(shapes.width)) {}

  // `next` is the task that this thread is likely to run afterwards.
  void run(const Task& next) {
    load_queries();
    const auto [first, end] = keys_seen_by_any(0, queries_);
    // Blocks start at the same keys however the queries are shared out, which fixes the rounding.
    key_ = first == 0 ? 0 : first - first % shapes_.block_keys;
    for (; key_ < end; key_ += shapes_.block_keys) {
      keys_ = std::min(shapes_.block_keys, end - key_);
      pack_keys_and_values();
      look_ahead(key_ + keys_ < end ? nullptr : &next);
      for (int64_t row = 0; row < rows_;) {
        const int count = next_tile_rows(rows_ - row, packer_.multiplier().tile_rows);
        attend(row, count);
        row += count;
      }
    }
    store_results();
  }

 private:
  float* query(int64_t row) const { return scratch_ + space_.queries + row * space_.query_pitch; }
  float* sums(int64_t row) const { return scratch_ + space_.sums + row * space_.sum_pitch; }
  float* scores(int index) const { return scratch_ + space_.scores + index * kScorePitch; }
  RunningSoftmax& softmax(int64_t row) const {
    return reinterpret_cast<RunningSoftmax*>(scratch_ + space_.softmaxes)[row];
  }

  // Of the queries or the keys.
  Tile words_of(int input, int64_t head) const {
    const TensorView& tensor = operands_.input(input);
    return head_of(packer_.takes_pairs() ? as_words(tensor) : tensor, batch_, head);
  }
  int64_t words_for(int64_t keys) const {
    return packer_.takes_pairs() ? divide_up(keys, 2) : keys;
  }

  KeyRange keys_seen(int64_t row) const {
    if (!settings_.is_causal && !has_key_ranges(operands_)) return {0, shapes_.keys};
    const int64_t query = query_ + row % queries_;
    if (settings_.is_causal) return {0, std::min(query + 1, shapes_.keys)};
    return key_range(operands_, batch_, query);
  }

  KeyRange keys_seen_by_any(int64_t row, int64_t count) const {
    KeyRange all = keys_seen(row);
    for (int64_t index = 1; index < count; ++index) {
      const KeyRange own = keys_seen(row + index);
      all = {std::min(all.first, own.first), std::max(all.end, own.end)};
    }
    return all;
  }

  KeyRange within_block(KeyRange range) const {
    return {std::clamp<int64_t>(range.first - key_, 0, keys_),
            std::clamp<int64_t>(range.end - key_, 0, keys_)};
  }

  // To this task's next block of keys, or else to its results and to the task that follows.
  void look_ahead(const Task* next) {
    const Task& task = next != nullptr ? *next : *this;
    const int64_t key = next != nullptr ? 0 : key_ + keys_;
    const int64_t keys = std::min(shapes_.block_keys, shapes_.keys - key);
    const int64_t group = task.head_ / shapes_.group_heads;
    upcoming_[0] = {task.words_of(1, group).at(key, 0), keys, shapes_.depth};
    upcoming_[1] = {head_of(operands_.input(2), task.batch_, group).at(key, 0), keys,
                    shapes_.width};
    if (next == nullptr) return;
    upcoming_[2] = {task.words_of(0, task.head_).at(task.query_, 0), task.queries_, shapes_.depth};
    upcoming_[3] = {head_of(operands_.output(), batch_, head_).at(query_, 0), queries_,
                    shapes_.width};
  }

  void load_queries() const {
    if (packer_.padded_depth(shapes_.depth) != shapes_.depth) {
      std::fill_n(query(0), rows_ * space_.query_pitch, 0.0F);
    }
    for (int64_t head = 0; head < shapes_.task_heads && shapes_.depth > 0; ++head) {
      packer_.copy(words_of(0, head_ + head).at(query_, 0),
                   {query(head * queries_), DType::kFloat32, space_.query_pitch}, queries_,
                   shapes_.depth);
    }
    if (!packer_.takes_pairs()) {
      settings_.routines->scale(query(0), rows_ * space_.query_pitch, settings_.scale);
    }
    std::fill_n(sums(0), rows_ * space_.sum_pitch, 0.0F);
    std::fill_n(&softmax(0), rows_, RunningSoftmax{-std::numeric_limits<float>::infinity(), 0});
  }

  void pack_keys_and_values() const {
    const int64_t group = head_ / shapes_.group_heads;
    const Tile keys = words_of(1, group).at(key_, 0);
    packer_.pack({keys.data, keys.dtype, keys.column_stride, keys.row_stride}, shapes_.depth, keys_,
                 key_panel_width_, scratch_ + space_.keys);
    const Tile values = head_of(operands_.input(2), batch_, group).at(key_, 0);
    if (packer_.takes_pairs()) return pack_value_pairs(values);
    packer_.pack(values, keys_, shapes_.width, value_panel_width_, scratch_ + space_.values);
  }

  void pack_value_pairs(const Tile& values) const {
    float* words = scratch_ + space_.values;
    for (int64_t column = 0; column < shapes_.width; column += value_panel_width_) {
      const int64_t width = std::min(value_panel_width_, shapes_.width - column);
      const int64_t pitch = packer_.padded(width);
      settings_.routines->pair_up(values.at(0, column), keys_, width, words, pitch);
      float* const end = words + packer_.padded_depth(words_for(keys_)) * pitch;
      std::fill(words + words_for(keys_) * pitch, end, 0.0F);
      words = end;
    }
  }

  void attend(int64_t row, int count) {
    const auto [first, used] = within_block(keys_seen_by_any(row, count));
    if (first == used) return;
    const auto multiply = packer_.multiplier().multiply;

    const float* rows[kAmxTileRows];
    for (int index = 0; index < count; ++index) rows[index] = query(row + index);
    multiply({.rows = rows,
              .row_count = count,
              .depth = shapes_.depth,
              .panels = scratch_ + space_.keys,
              .panel_width = key_panel_width_,
              .panel_depth = packer_.padded_depth(shapes_.depth),
              .columns = std::min(round_up_to(used, key_panel_width_), packer_.padded(keys_)),
              .out = scores(0),
              .out_pitch = kScorePitch,
              .staged = query(row),
              .staged_pitch = space_.query_pitch});

    for (int index = 0; index < count; ++index) {
      for (UpcomingRows& upcoming : upcoming_) upcoming.prefetch_one();
      rows[index] = scores(index);
    }
    weigh(row, count, used);

    multiply(
        {.rows = rows,
         .row_count = count,
         .depth = words_for(used),
         .panels = scratch_ + space_.values,
         .panel_width = value_panel_width_,
         .panel_depth = packer_.padded_depth(words_for(keys_)),
         .columns = round_up_to(shapes_.width, std::min(packer_.multiplier().lanes, kLineFloats)),
         .out = sums(row),
         .out_pitch = space_.sum_pitch,
         .finish = {.addend = sums(row), .addend_pitch = space_.sum_pitch},
         .staged = scores(0),
         .staged_pitch = kScorePitch});
  }

  // Turns a tile's scores into the words that weigh the values.
  void weigh(int64_t row, int rows, int64_t count) const {
    const AttentionRoutines& routines = *settings_.routines;
    const bool has_mask = operands_.input_count() == 4;
    const bool adds_mask = has_mask && operands_.input(3).dtype != DType::kBool;
    // Scaling queries that are in pairs would round them again.
    const float scale = packer_.takes_pairs() ? settings_.scale : 1;
    const bool scales_first = scale != 1 && (adds_mask || scale <= 0);
    int64_t visible[kAmxTileRows];
    for (int index = 0; index < rows; ++index) {
      if (scales_first) routines.scale(scores(index), count, scale);
      if (has_mask) apply_mask(row + index, scores(index), count);
      const KeyRange seen = within_block(keys_seen(row + index));
      std::fill_n(scores(index), seen.first, -std::numeric_limits<float>::infinity());
      visible[index] = seen.end;
    }
    const ScoreRows tile = {.scores = scores(0),
                            .pitch = kScorePitch,
                            .rows = rows,
                            .count = count,
                            .visible = visible,
                            .softmaxes = &softmax(row),
                            .sums = sums(row),
                            .sum_pitch = space_.sum_pitch};
    if (packer_.takes_pairs()) return routines.weigh_in_pairs(tile, scales_first ? 1 : scale);
    routines.weigh(tile);
  }

  void apply_mask(int64_t row, float* scores, int64_t count) const {
    Tile mask = head_of(operands_.input(3), batch_, head_ + row / queries_)
                    .at(query_ + row % queries_, key_);
    if (mask.column_stride != 1 || is_half(mask.dtype)) {
      const Tile copy = {scratch_ + space_.mask, compute_type(mask.dtype)};
      packer_.copy(mask, copy, 1, count);
      mask = copy;
    }
    if (mask.dtype == DType::kBool) {
      settings_.routines->hide(scores, static_cast<const uint8_t*>(mask.data), count);
    } else {
      settings_.routines->add(scores, static_cast<const float*>(mask.data), count);
    }
  }

  void store_results() const {
    for (int64_t row = 0; row < rows_; ++row) {
      const float total = softmax(row).total;
      settings_.routines->scale(sums(row), shapes_.width, total == 0 ? 0 : 1 / total);
    }
    for (int64_t head = 0; head < shapes_.task_heads; ++head) {
      packer_.copy({sums(head * queries_), DType::kFloat32, space_.sum_pitch},
                   head_of(operands_.output(), batch_, head_ + head).at(query_, 0), queries_,
                   shapes_.width);
    }
  }

  const Settings& settings_;
  const Packer& packer_;
  const Operands& operands_;
  const Shapes& shapes_;
  const Workspace& space_;
  float* scratch_;
  int64_t batch_;
  int64_t head_;  // the first, as `query_` and `key_` are
  int64_t query_;
  int64_t queries_;
  int64_t rows_;
  int64_t key_panel_width_;
  int64_t value_panel_width_;
  int64_t key_ = 0;
  int64_t keys_ = 0;
  UpcomingRows upcoming_[4];
};

class Attention final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    const int inputs = setup.typical.input_count();
    if (inputs < 3 || inputs > kRangedInputs || setup.typical.output_count() != 1 ||
        !setup.step.program().empty()) {
      return malformed_step();
    }
    const AttributesView attributes = setup.step.attributes();
    settings_ = {Packer(setup.isa), &INGOT_FOR_ISA(setup.isa, kAttentionRoutines),
                 static_cast<float>(attributes.real("scale")), attributes.integer("causal") != 0};
    return {};
  }

  bool suits(const Operands& operands) const override { return suits_attention(operands); }

  Status run(const KernelCall& call) const override {
    Settings settings = settings_;
    const TensorView& v = call.input(2);
    const bool has_pairs = has_pair_rows(call.input(0)) && has_pair_rows(call.input(1)) &&
                           v.dtype == DType::kBFloat16 && v.strides[3] == 1 &&
                           call.input(0).shape[3] <= kMaxTileDepth;
    settings.packer = Packer(settings.packer.isa(), has_pairs);
    const Shapes shapes(call, settings.packer, call.pool.thread_count());
    const Workspace workspace(shapes, settings.packer);
    const Multiplier& multiplier = settings.packer.multiplier();
    INGOT_TRY(call.scratch.reserve(workspace.size * sizeof(float)));
    const int64_t count = shapes.head_blocks * shapes.query_blocks;
    call.pool.for_each(count, [&](int64_t index, int thread) {
      const auto task = [&](int64_t number) {
        return Task(settings, call, shapes, workspace, call.scratch.of_thread<float>(thread),
                    number);
      };
      if (multiplier.has_tiles()) multiplier.begin();
      task(index).run(task(std::min(index + 1, count - 1)));
      if (multiplier.has_tiles()) multiplier.end();
    });
    return {};
  }

 private:
  Settings settings_;
};

}  // namespace

Status make_attention(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<Attention>(setup, kernel);
}

}  // namespace ingot::cpu

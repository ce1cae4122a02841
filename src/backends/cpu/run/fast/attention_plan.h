// How a call of attention is cut into tasks, and what a task keeps in its thread's scratch.
#pragma once

#include <algorithm>

#include "backends/cpu/run/fast/attention.h"
#include "backends/cpu/run/fast/panels.h"

namespace ingot::cpu::attention {

inline constexpr int64_t kMaxBlockKeys = 256;
// Each block of queries packs the keys and values for itself, so it should not be short.
inline constexpr int64_t kMaxFloatBlockQueries = 384;
inline constexpr int64_t kMaxPairBlockQueries = 768;  // their products hide less of the packing
inline constexpr int64_t kMinBlockQueries = 48;
inline constexpr int64_t kTasksPerThread = 4;

inline constexpr int64_t kScorePitch = kMaxBlockKeys + kLineFloats;

// A task's rows are some queries of each of some heads of one group.
struct Shapes {
  Shapes(const Operands& operands, const Packer& packer, int threads)
      : heads(operands.input(0).shape[1]),
        group_heads(heads / operands.input(1).shape[1]),
        queries(operands.input(0).shape[2]),
        keys(operands.input(1).shape[2]),
        depth(operands.input(0).shape[3] / (packer.takes_pairs() ? 2 : 1)),
        width(operands.input(2).shape[3]),
        task_heads(queries <= kMinBlockQueries ? group_heads : 1),
        head_blocks(operands.input(0).shape[0] * heads / task_heads),
        block_keys(round_up_to(even_piece(keys, kMaxBlockKeys),
                               packer.takes_pairs() ? 2 * kLineFloats : kLineFloats)) {
    const int64_t wanted = threads > 1 ? divide_up(threads * kTasksPerThread, head_blocks) : 1;
    const int64_t most = packer.takes_pairs() ? kMaxPairBlockQueries : kMaxFloatBlockQueries;
    query_blocks = std::max(divide_up(queries, most), std::min(wanted, queries / kMinBlockQueries));
    block_queries = round_up_to(divide_up(queries, query_blocks), packer.multiplier().tile_rows);
    query_blocks = divide_up(queries, block_queries);
  }

  int64_t heads;
  int64_t group_heads;
  int64_t queries;
  int64_t keys;
  int64_t depth;  // of a query or a key, in words
  int64_t width;  // of a value
  int64_t task_heads;
  int64_t head_blocks;
  int64_t block_keys;
  int64_t query_blocks;
  int64_t block_queries;
};

// Where a thread's arrays lie in its scratch, in floats.
struct Workspace {
  Workspace(const Shapes& shapes, const Packer& packer)
      : query_pitch(round_up_to(shapes.depth, kLineFloats)),
        sum_pitch(round_up_to(shapes.width, kLineFloats)) {
    const int64_t rows = shapes.task_heads * shapes.block_queries;
    const auto take = [&](int64_t floats) {
      const int64_t start = size;
      size += round_up_to(floats, kLineFloats);
      return start;
    };
    queries = take(rows * query_pitch);
    sums = take(rows * sum_pitch);
    softmaxes = take(rows * sizeof(RunningSoftmax) / sizeof(float));
    keys = take(packer.padded(shapes.block_keys) * packer.padded_depth(shapes.depth));
    values = take(shapes.block_keys * packer.padded(shapes.width));
    scores = take(packer.multiplier().tile_rows * kScorePitch);
    mask = take(kScorePitch);
  }

  int64_t query_pitch;
  int64_t sum_pitch;
  int64_t queries;
  int64_t sums;
  int64_t softmaxes;
  int64_t keys;
  int64_t values;
  int64_t scores;
  int64_t mask;
  int64_t size = 0;
};

}  // namespace ingot::cpu::attention

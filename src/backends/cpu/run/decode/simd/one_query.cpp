#include "backends/cpu/run/decode/one_query.h"

#include "backends/cpu/run/fast/simd/finish.h"
#include "backends/cpu/run/simd/halves.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int kMostHeads = 4;  // that share one pass over a chunk
constexpr int kVectors = kOneQueryColumns / kLanes;
constexpr int kKeysAhead = 8;

HWY_INLINE void prefetch_row(const KeyChunk& chunk, int64_t row) {
  const int64_t size = chunk.rows.dtype == DType::kFloat32 ? 4 : 2;
  auto address = reinterpret_cast<uintptr_t>(chunk.rows.data);
  address += row * chunk.rows.row_stride * size;
  prefetch_lines(address, chunk.columns * size);
}

template <int kHeads, typename Visit>
HWY_INLINE void for_each_sum(const Visit& visit) {
  INGOT_UNROLL
  for (int index = 0; index < kHeads * kVectors; ++index) visit(index / kVectors, index % kVectors);
}

template <typename Format, int kHeads>
HWY_NOINLINE HWY_FLATTEN void score_heads(const KeyChunk& keys, const KeyChunk& values,
                                          const float* queries, float* scores) {
  const auto* row = static_cast<const typename Format::Element*>(keys.rows.data);
  const int64_t depth = keys.columns;
  for (int64_t key = 0; key < keys.count; ++key, row += keys.rows.row_stride) {
    prefetch_row(keys, key + kKeysAhead);
    prefetch_row(values, key);
    Floats sums[kHeads];
    for_each_sum<kHeads>([&](int head, int /*vector*/) { sums[head] = splat(0); });
    for (int64_t first = 0; first < depth; first += kOneQueryColumns) {
      for_each_sum<kHeads>([&](int head, int vector) {
        const int64_t column = first + vector * kLanes;
        sums[head] = hn::MulAdd(Format::read(row + column), load(queries + head * depth + column),
                                sums[head]);
      });
    }
    INGOT_UNROLL
    for (int head = 0; head < kHeads; ++head) {
      scores[head * kChunkKeys + key] = sum_of_lanes(sums[head]);
    }
  }
}

template <typename Format, int kHeads>
HWY_NOINLINE HWY_FLATTEN void blend_heads(const KeyChunk& values, const float* weights,
                                          float* results) {
  for (int64_t first = 0; first < values.columns; first += kOneQueryColumns) {
    Floats sums[kHeads][kVectors];
    for_each_sum<kHeads>([&](int head, int vector) { sums[head][vector] = splat(0); });
    const auto* row = static_cast<const typename Format::Element*>(values.rows.data) + first;
    for (int64_t key = 0; key < values.count; ++key, row += values.rows.row_stride) {
      for_each_sum<kHeads>([&](int head, int vector) {
        sums[head][vector] = hn::MulAdd(splat(weights[head * kChunkKeys + key]),
                                        Format::read(row + vector * kLanes), sums[head][vector]);
      });
    }
    for_each_sum<kHeads>([&](int head, int vector) {
      store(sums[head][vector], results + head * values.columns + first + vector * kLanes);
    });
  }
}

// Calls visit.operator()<Format, kHeads>(first head) until every head has had its turn.
template <typename Format, int kHeads = kMostHeads, typename Visit>
HWY_INLINE void for_some_heads(int64_t first, int64_t end, const Visit& visit) {
  for (; first + kHeads <= end; first += kHeads) visit.template operator()<Format, kHeads>(first);
  if constexpr (kHeads > 1) for_some_heads<Format, kHeads - 1>(first, end, visit);
}

template <typename Visit>
HWY_INLINE void for_all_heads(const KeyChunk& chunk, const Visit& visit) {
  switch (chunk.rows.dtype) {
    case DType::kFloat16: return for_some_heads<Float16Format>(0, chunk.heads, visit);
    case DType::kBFloat16: return for_some_heads<BFloat16Format>(0, chunk.heads, visit);
    default: return for_some_heads<Float32Format>(0, chunk.heads, visit);
  }
}

void score(const KeyChunk& keys, const KeyChunk& values, const float* queries, float* scores) {
  for_all_heads(keys, [&]<typename Format, int kHeads>(int64_t head) {
    score_heads<Format, kHeads>(keys, values, queries + head * keys.columns,
                                scores + head * kChunkKeys);
  });
}

void blend(const KeyChunk& values, const float* weights, float* sums) {
  for_all_heads(values, [&]<typename Format, int kHeads>(int64_t head) {
    blend_heads<Format, kHeads>(values, weights + head * kChunkKeys, sums + head * values.columns);
  });
}

}  // namespace

const OneQueryRoutines kOneQueryRoutines = {score, blend};

}  // namespace ingot::cpu::INGOT_ISA

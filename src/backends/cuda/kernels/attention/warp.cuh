// Flash attention on mma.sync, with operands loaded straight into fragments.
//
// A sum does not care about the order of its terms, so keys and columns are assigned to fragments
// in whatever order makes every access 16 bytes wide: of each 32, a thread takes eight neighbours.
// Nothing passes through shared memory or waits at a barrier until the end, which keeps small
// problems quick.
#pragma once

#include "attention/softmax.cuh"

INGOT_DEVICE unsigned transposed(unsigned fragment) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(fragment));
  return fragment;
}

// A thread's share of one row, in chunks of 32 columns.
template <typename T, int kChunks>
struct RowFragment {
  Pairs<T, 8> chunks[kChunks];

  template <typename X>
  INGOT_DEVICE void load(X x, Index batch, Index head, Index row, Index columns) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const int column = 32 * chunk + threadIdx.x % 4 * 8;
      chunks[chunk] = x.load_or_zero(column < columns, batch, head, row, column);
    }
  }

  INGOT_DEVICE unsigned word(int i) const {
    return chunks[i / 4].words[i % 4];
  }
};

// Sixteen queries, and what has been summed for them.
template <typename T, int kChunks, int kValueChunks, bool kAreScaled>
struct QueryTile {
  RowFragment<T, kChunks> rows[2];
  RunningSoftmax<kAreScaled> softmax;
  float sums[16 * kValueChunks] = {};

  INGOT_DEVICE void score(const RowFragment<T, kChunks> (&keys)[4], float (&scores)[16]) const {
#pragma unroll
    for (int i = 0; i < 4 * kChunks; i += 2) {
      const unsigned a[4] = {rows[0].word(i), rows[1].word(i), rows[0].word(i + 1),
                             rows[1].word(i + 1)};
#pragma unroll
      for (int j = 0; j < 4; ++j)
        warp_mma<T>(scores + 4 * j, a, keys[j].word(i), keys[j].word(i + 1));
    }
  }

  INGOT_DEVICE void add(const float (&weights)[16], const unsigned (&values)[4][4 * kValueChunks]) {
    unsigned packed[2][4];
    pack_weights<T>(weights, packed);
    softmax.rescale(sums);
#pragma unroll
    for (int n = 0; n < 8 * kValueChunks; ++n) {
      const int step = n / (4 * kValueChunks), i = n % (4 * kValueChunks);
      warp_mma<T>(sums + 4 * i, packed[step], values[2 * step][i], values[2 * step + 1][i]);
    }
  }

  INGOT_DEVICE Lanes<float, 8> results(int half, int chunk, float factor) const {
    Lanes<float, 8> values;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      values.at[i] = sums[accumulator_index(half, 8 * chunk + i)] * factor;
    return values;
  }
};

// Combines the tiles of warps that took different keys. `store(row, column, values)` ends it.
template <int kWarps, typename T, int kChunks, int kValueChunks, bool kAreScaled, typename Store>
INGOT_DEVICE void merge_warps(const QueryTile<T, kChunks, kValueChunks, kAreScaled>& tile,
                              Store store) {
  constexpr int kAcross = 4 * kValueChunks;
  __shared__ Lanes<float, 8> sums[kWarps][16][kAcross];
  __shared__ float peaks[kWarps][16], totals[kWarps][16];
  const int own = threadIdx.x / 32;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = threadIdx.x % 32 / 4 + 8 * half;
    const float total = tile.softmax.row_total(half);
    if (threadIdx.x % 4 == 0) {
      peaks[own][row] = tile.softmax.peak[half];
      totals[own][row] = total;
    }
#pragma unroll
    for (int chunk = 0; chunk < kValueChunks; ++chunk) {
      sums[own][row][4 * chunk + threadIdx.x % 4] = tile.results(half, chunk, 1);
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 16 * kAcross; i += 32 * kWarps) {
    const int row = i / kAcross;
    float peak = peaks[0][row];
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) peak = fmaxf(peak, peaks[warp][row]);
    float total = 0;
    Lanes<float, 8> values = {};
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const float share = RunningSoftmax<kAreScaled>::weight_below(peaks[warp][row], peak);
      const Lanes<float, 8> part = sums[warp][row][i % kAcross];
      total += share * totals[warp][row];
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) values.at[lane] += share * part[lane];
    }
#pragma unroll
    for (float& value : values.at) value *= normalizer(total);
    store(row, i % kAcross * 8, values);
  }
}

// Each warp has kTiles tiles of queries and takes 32 keys at a time. With kSplitsKeys a block's
// warps share one tile and divide the keys; otherwise they have tiles of their own.
template <typename T, int kChunks, int kValueChunks, int kWarps, int kTiles, bool kSplitsKeys,
          bool kCausal, typename Q, typename K, typename V, typename Y, typename Mask>
INGOT_DEVICE void attend_in_warps(AttentionSizes sizes, float scale, Q q, K k, V v, Y y,
                                  Mask mask) {
  constexpr int kBlockQueries = 16 * kTiles * (kSplitsKeys ? 1 : kWarps);
  const int warp = threadIdx.x / 32;
  const int quad = threadIdx.x % 32 / 4;
  Index batch = blockIdx.x;
  const Index first_query =
      take_coordinate(batch, divide_up(sizes.queries, kBlockQueries)) * kBlockQueries +
      (kSplitsKeys ? 0 : 16 * kTiles * warp);
  const Index head = take_coordinate(batch, sizes.heads);
  const Index group = quotient(head, sizes.heads_per_group);
  start();
  if (first_query >= sizes.queries) return;
  const KeyRange seen =
      keys_seen<16 * kTiles>(mask, sizes, batch, first_query,
                             kCausal ? at_most(first_query + 16 * kTiles, sizes.keys) : sizes.keys);

  QueryTile<T, kChunks, kValueChunks, kIsAdditive<Mask>> tiles[kTiles];
#pragma unroll
  for (int i = 0; i < 2 * kTiles; ++i) {
    const Index query = at_most(first_query + 8 * i + quad, sizes.queries - 1);
    tiles[i / 2].rows[i % 2].load(q, batch, head, query, sizes.depth);
  }
#pragma unroll 1
  for (Index first_key = seen.first + (kSplitsKeys ? 32 * warp : 0); first_key < seen.end;
       first_key += kSplitsKeys ? 32 * kWarps : 32) {
    const auto key_of = [&](int j) {
      return at_most(first_key + quad / 2 * 8 + 2 * j + quad % 2, seen.end - 1);
    };
    RowFragment<T, kChunks> keys[4];
    RowFragment<T, kValueChunks> value_rows[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) keys[j].load(k, batch, group, key_of(j), sizes.depth);
#pragma unroll
    for (int j = 0; j < 4; ++j) value_rows[j].load(v, batch, group, key_of(j), sizes.value_depth);
    float scores[kTiles][16] = {};
#pragma unroll
    for (int i = 0; i < kTiles; ++i) {
      const Index query = first_query + 16 * i + quad;
      const MaskTile<8, 8, Mask> mask_tile(mask, sizes, batch, head, query, first_key);
      tiles[i].score(keys, scores[i]);
      mask_tile.apply(scores[i], scale);
      hide_late_keys<8, kCausal>(scores[i], sizes.keys, query, first_key);
      tiles[i].softmax.absorb(scores[i], scale);
    }
    unsigned values[4][4 * kValueChunks];
#pragma unroll
    for (int n = 0; n < 16 * kValueChunks; ++n) {
      values[n % 4][n / 4] = transposed(value_rows[n % 4].word(n / 4));
    }
#pragma unroll
    for (int i = 0; i < kTiles; ++i) tiles[i].add(scores[i], values);
  }

  const auto store = [&](int row, int column, const Lanes<float, 8>& values) {
    if (first_query + row < sizes.queries && column < sizes.value_depth) {
      y.fetch_and_store(values, batch, head, first_query + row, column);
    }
  };
  if constexpr (kSplitsKeys) {
    merge_warps<kWarps>(tiles[0], store);
  } else {
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      const float factor = normalizer(tiles[i / 2].softmax.row_total(i % 2));
#pragma unroll
      for (int chunk = 0; chunk < kValueChunks; ++chunk) {
        store(8 * i + quad, 32 * chunk + threadIdx.x % 4 * 8,
              tiles[i / 2].results(i % 2, chunk, factor));
      }
    }
  }
}

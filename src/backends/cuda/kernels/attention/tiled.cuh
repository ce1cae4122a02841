// Flash attention without tensor cores, for float32 and for what the other kernels cannot take.
// Sixteen threads share kRows queries. Each takes every sixteenth key of a tile of 64, and then
// four of each 64 columns of the results.
#pragma once

#include "attention/sizes.cuh"
#include "plain/reducers.cuh"

constexpr int kTiledThreads = 128;
constexpr int kTiledKeys = 64;

using Quad = Lanes<float, 4>;

// Rows of kQuads. An odd pitch keeps neighbouring rows out of each other's banks.
template <int kRowCount, int kQuads>
struct Slab {
  Quad at[kRowCount][kQuads | 1];

  // From x(batch, head, first_row + ..., ...), with zeros outside it.
  template <typename X>
  INGOT_DEVICE void fill(X x, Index batch, Index head, Index first_row, Index rows, Index columns) {
    constexpr int kAcross = 4 * kQuads / X::kWidth;
    constexpr int kBatch = 8;
    for (int base = threadIdx.x; base < kRowCount * kAcross; base += kBatch * kTiledThreads) {
      const auto row_of = [&](int i) { return quotient(base + i * kTiledThreads, kAcross); };
      const auto column_of = [&](int i) {
        return modulo(base + i * kTiledThreads, kAcross) * X::kWidth;
      };
      typename X::Stored loaded[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const bool is_inside =
            row_of(i) < at_most(rows - first_row, kRowCount) && column_of(i) < columns;
        loaded[i] = x.load_or_zero(is_inside, batch, head, first_row + row_of(i), column_of(i));
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (row_of(i) >= kRowCount) break;
        Lanes<float, X::kWidth> values;
#pragma unroll
        for (int lane = 0; lane < X::kWidth; ++lane) values.at[lane] = loaded[i][lane];
        *reinterpret_cast<decltype(values)*>(at[row_of(i)][0].at + column_of(i)) = values;
      }
    }
  }
};

// A thread's queries are eight apart, starting with `down`.
template <int kRows, int kDepthQuads, int kPanels>
struct TiledMemory {
  Slab<8 * kRows, kDepthQuads> queries;
  Slab<kTiledKeys, kDepthQuads> keys;
  Slab<kTiledKeys, 16 * kPanels> values;
  Slab<8 * kRows, kTiledKeys / 4> weights;

  INGOT_DEVICE void score(int down, int across, float (&scores)[kRows][4]) const {
#pragma unroll 2
    for (int d = 0; d < kDepthQuads; ++d) {
      Quad key[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) key[j] = keys.at[across + 16 * j][d];
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const Quad query = queries.at[down + 8 * row][d];
#pragma unroll
        for (int n = 0; n < 16; ++n) scores[row][n % 4] += query[n / 4] * key[n % 4][n / 4];
      }
    }
  }

  INGOT_DEVICE void add(int down, int across, float (&sums)[kRows][4 * kPanels]) const {
#pragma unroll 2
    for (int step = 0; step < kTiledKeys / 4; ++step) {
      Quad value[4][kPanels];
#pragma unroll
      for (int n = 0; n < 4 * kPanels; ++n) {
        value[n % 4][n / 4] = values.at[4 * step + n % 4][across + n / 4 * 16];
      }
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const Quad weight = weights.at[down + 8 * row][step];
#pragma unroll
        for (int n = 0; n < 16 * kPanels; ++n) {
          const int j = n / (4 * kPanels), column = n % (4 * kPanels);
          sums[row][column] += weight[j] * value[j][column / 4][column % 4];
        }
      }
    }
  }
};

template <int kRows, int kDepthQuads, int kPanels, bool kCausal, typename Q, typename K, typename V,
          typename Y, typename Mask>
INGOT_DEVICE void attend_in_tiles(AttentionSizes sizes, float scale, Q q, K k, V v, Y y,
                                  Mask mask) {
  extern __shared__ Quad dynamic_shared[];
  auto& memory = *reinterpret_cast<TiledMemory<kRows, kDepthQuads, kPanels>*>(dynamic_shared);
  const int across = threadIdx.x % 16;
  const int down = threadIdx.x / 16;
  Index batch = blockIdx.x;
  const Index first_query = take_coordinate(batch, divide_up(sizes.queries, 8 * kRows)) * 8 * kRows;
  const Index head = take_coordinate(batch, sizes.heads);
  const Index group = quotient(head, sizes.heads_per_group);
  start();
  const auto [begin, end] =
      keys_seen<8 * kRows>(mask, sizes, batch, first_query,
                           kCausal ? at_most(first_query + 8 * kRows, sizes.keys) : sizes.keys);
  memory.queries.fill(q, batch, head, first_query, sizes.queries, sizes.depth);

  RowPeak<float> peaks[kRows];
  float totals[kRows] = {};
  float sums[kRows][4 * kPanels] = {};
  for (Index first_key = begin; first_key < end; first_key += kTiledKeys) {
    memory.keys.fill(k, batch, group, first_key, end, sizes.depth);
    memory.values.fill(v, batch, group, first_key, end, sizes.value_depth);
    __syncthreads();
    float scores[kRows][4] = {};
    memory.score(down, across, scores);
#pragma unroll
    for (int n = 0; n < 4 * kRows; ++n) {
      const Index query = at_most(first_query + down + n / 4 * 8, sizes.queries - 1);
      const Index key = first_key + across + n % 4 * 16;
      float& score = scores[n / 4][n % 4];
      score = masked(score * scale, mask, batch, head, query, at_most(key, end - 1));
      if (key >= end || (kCausal && key > query)) score = -infinity();
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const float* own = scores[row];
      const float top = fmaxf(fmaxf(own[0], own[1]), fmaxf(own[2], own[3]));
      const float decay = peaks[row].raise(combine_in_warp<Max<float>, 1, 16>(top));
      totals[row] *= decay;
#pragma unroll
      for (float& sum : sums[row]) sum *= decay;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const float weight = peaks[row].weight_of(own[j]);
        totals[row] += weight;
        memory.weights.at[down + 8 * row][across / 4 + 4 * j].at[across % 4] = weight;
      }
    }
    __syncwarp();
    memory.add(down, across, sums);
    __syncthreads();
  }

#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const Index query = first_query + down + 8 * row;
    const float total = combine_in_warp<Sum<float>, 1, 16>(totals[row]);
    const float factor = total == 0 ? 0 : 1 / total;
#pragma unroll
    for (int i = 0; i < 4 * kPanels; i += Y::kWidth) {
      const int column = i / 4 * 64 + 4 * across + i % 4;
      Lanes<float, Y::kWidth> results;
#pragma unroll
      for (int lane = 0; lane < Y::kWidth; ++lane) results.at[lane] = sums[row][i + lane] * factor;
      if (query < sizes.queries && column < sizes.value_depth)
        y.fetch_and_store(results, batch, head, query, column);
    }
  }
}

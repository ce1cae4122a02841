// out(batch, row, column) = sum over k of a(batch, row, k) * b(batch, column, k), in any dtype.
#pragma once

#include "plain/window.cuh"

template <typename A, typename B, typename T>
INGOT_DEVICE T multiply_add(A a, B b, T sum) {
  return scalar::add(scalar::mul<T>(a, b), sum);
}

struct ProductSizes {
  Index rows, columns, depth;
};

// Carries one operand's next kTile by kDepth slab from memory, through registers, to shared memory.
template <typename Operand, int kTile, int kDepth, int kThreads>
struct SlabLoader {
  static constexpr int kWidth = Operand::kWidth;
  static constexpr int kAcross = kDepth / kWidth;
  static constexpr int kDown = kThreads / kAcross;

  typename Operand::Stored held[kTile / kDown];

  INGOT_DEVICE void load(Operand operand, Index batch, Index first, Index rows, Index k,
                         Index depth) {
    k += threadIdx.x % kAcross * kWidth;
#pragma unroll
    for (int i = 0; i < kTile / kDown; ++i) {
      const Index row = at_most(first + i * kDown + threadIdx.x / kAcross, rows - 1);
      held[i] = operand.load_or_zero(k < depth, batch, row, k);
    }
  }

  template <typename Slab>
  INGOT_DEVICE void share(Slab& slab) const {
#pragma unroll
    for (int i = 0; i < kTile / kDown; ++i) {
      const int row = i * kDown + threadIdx.x / kAcross;
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        slab[threadIdx.x % kAcross * kWidth + lane][row / 4].at[row % 4] = held[i][lane];
      }
    }
  }
};

// A block computes kTile by kTile results, and a thread kQuads by kQuads squares of four by four.
// The grid's second axis cuts the sum into kSplits parts, which go to out(batch * kSplits + part,
// ...).
template <int kTile, int kQuads, int kSplits, typename A, typename B, typename Out>
INGOT_DEVICE void tiled_product(ProductSizes sizes, A a, B b, Out out) {
  using T = SumOf<typename B::Value>;
  constexpr int kDepth = 16;
  constexpr int kSide = kTile / (4 * kQuads);
  constexpr int kOwn = 4 * kQuads;
  __shared__ Lanes<T, 4> a_slab[kDepth][kTile / 4 + 1], b_slab[kDepth][kTile / 4 + 1];
  Index batch = blockIdx.x;
  const Index left = take_coordinate(batch, divide_up(sizes.columns, kTile)) * kTile;
  const Index top = take_coordinate(batch, divide_up(sizes.rows, kTile)) * kTile;
  const int part = kSplits > 1 ? blockIdx.y : 0;
  const Index part_depth = divide_up(sizes.depth, kSplits * kDepth) * kDepth;
  const Index first = part * part_depth;
  const Index end = at_most(first + part_depth, sizes.depth);
  const int across = threadIdx.x % kSide;
  const int down = threadIdx.x / kSide;
  SlabLoader<A, kTile, kDepth, kSide * kSide> a_loader;
  SlabLoader<B, kTile, kDepth, kSide * kSide> b_loader;
  start();

  T sums[kOwn][kOwn] = {};
#pragma unroll 1
  for (Index k = first; k < end + kDepth; k += kDepth) {
    a_loader.load(a, batch, top, sizes.rows, k, end);
    b_loader.load(b, batch, left, sizes.columns, k, end);
    if (k > first) {
#pragma unroll 4
      for (int step = 0; step < kDepth; ++step) {
        Lanes<T, 4> a_values[kQuads], b_values[kQuads];
#pragma unroll
        for (int quad = 0; quad < kQuads; ++quad) {
          a_values[quad] = a_slab[step][quad * kSide + down];
          b_values[quad] = b_slab[step][quad * kSide + across];
        }
#pragma unroll
        for (int n = 0; n < kOwn * kOwn; ++n) {
          const int i = n / kOwn, j = n % kOwn;
          sums[i][j] = multiply_add(a_values[i / 4][i % 4], b_values[j / 4][j % 4], sums[i][j]);
        }
      }
    }
    __syncthreads();
    a_loader.share(a_slab);
    b_loader.share(b_slab);
    __syncthreads();
  }

#pragma unroll
  for (int n = 0; n < kOwn * kOwn; n += Out::kWidth) {
    const int i = n / kOwn, j = n % kOwn;
    const Index row = top + (i / 4 * kSide + down) * 4 + i % 4;
    const Index column = left + (j / 4 * kSide + across) * 4 + j % 4;
    if (row < sizes.rows && column < sizes.columns) {
      out.store(&sums[i][j], out.fetch(batch, row, column), batch * kSplits + part, row, column);
    }
  }
}

// The sum at flat index i of parts(part, i).
template <int kSplits, typename Parts>
INGOT_DEVICE auto sum_of_parts(Parts parts, Index i) {
  Lanes<typename Parts::Value, Parts::kWidth> sums = {};
#pragma unroll
  for (int part = 0; part < kSplits; ++part) {
    const auto values = parts.load(part, i);
#pragma unroll
    for (int lane = 0; lane < Parts::kWidth; ++lane) sums.at[lane] += values[lane];
  }
  return sums;
}

// A thread for each result, where the matrices are too narrow to tile. Batches are innermost, as
// the groups of a channels-last convolution are.
template <int kThreads, typename A, typename B, typename Out>
INGOT_DEVICE void direct_product(Index batches, ProductSizes sizes, A a, B b, Out out) {
  Index row = thread_number<kThreads>();
  const Index column = take_coordinate(row, sizes.columns);
  const Index batch = take_coordinate(row, batches);
  start();
  if (row >= sizes.rows) return;
  const auto operands = out.fetch(batch, row, column);
  SumOf<typename B::Value> sum = 0;
#pragma unroll 4
  for (Index k = 0; k < sizes.depth; k += A::kWidth) {
    const auto a_values = a.load_or_zero(true, batch, row, k);
    const auto b_values = b.load(batch, column, k);
#pragma unroll
    for (int lane = 0; lane < A::kWidth; ++lane) {
      sum = multiply_add(a_values[lane], b_values[lane], sum);
    }
  }
  out.store(&sum, operands, batch, row, column);
}

// For few rows, where the time goes in reading b: a team for each column takes kRows rows, and each
// thread has kItems vectors of b in flight, the first of them before its inputs are ready.
template <int kTeam, int kThreads, int kRows, int kItems, bool kHasConstants, typename A,
          typename B, typename Out>
INGOT_DEVICE void few_rows_product(ProductSizes sizes, A a, B b, Out out) {
  using T = SumOf<typename B::Value>;
  constexpr int kStep = kTeam * A::kWidth;
  const int member = threadIdx.x % kTeam;
  Index batch = blockIdx.x;
  const Index top = take_coordinate(batch, divide_up(sizes.rows, kRows)) * kRows;
  const Index wanted =
      take_coordinate(batch, divide_up(sizes.columns, kThreads / kTeam)) * (kThreads / kTeam) +
      threadIdx.x / kTeam;
  const Index column = at_most(wanted, sizes.columns - 1);
  const auto load_weights = [&](Index base) {
    Array<typename B::Stored, kItems> loaded;
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const Index k = base + item * kStep + member * A::kWidth;
      loaded.at[item] = b.load_or_zero(k < sizes.depth, batch, column, k);
    }
    return loaded;
  };
  auto weights = start_with<kHasConstants>([&] { return load_weights(0); });
  const auto operands = out.fetch(batch, at_most(top + member % kRows, sizes.rows - 1), column);

  T sums[kRows] = {};
  for (Index base = 0; base < sizes.depth; base += kItems * kStep) {
    if (base > 0) weights = load_weights(base);
#pragma unroll
    for (int n = 0; n < kItems * kRows; ++n) {
      const int item = n / kRows, row = n % kRows;
      const Index k = base + item * kStep + member * A::kWidth;
      const auto values =
          a.load_or_zero(k < sizes.depth, batch, at_most(top + row, sizes.rows - 1), k);
#pragma unroll
      for (int lane = 0; lane < A::kWidth; ++lane) {
        sums[row] = multiply_add(values[lane], weights.at[item][lane], sums[row]);
      }
    }
  }
  T own = 0;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const T total = combine_in_team<Sum<T>, kTeam>(sums[row]);
    if (member == row) own = total;
  }
  if (member < kRows && top + member < sizes.rows && wanted < sizes.columns) {
    out.store(&own, operands, batch, top + member, column);
  }
}

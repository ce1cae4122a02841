// Squeeze-and-excite in one kernel: average each channel, pass the averages through two small
// layers, and give the resulting gates to an epilogue over the image.
//
// A cluster takes one image, and its blocks divide the channels. They meet once, to add up the
// first layer. In every stage a thread has one vector of channels, and every kDown-th pixel or
// hidden unit.
#pragma once

#include "plain/cluster.cuh"
#include "plain/reducers.cuh"

// The thread's rows of a matrix. The first kHeld are loaded on construction, well before their use.
template <int kHeld, int kDown, typename Load>
struct RowStream {
  using Loaded = decltype((*static_cast<Load*>(nullptr))(0));

  Load load;
  int first;
  Index rows;
  Loaded held[kHeld];

  INGOT_DEVICE void fill(Loaded (&batch)[kHeld], Index base) const {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) batch[i] = load(at_most(base + first + i * kDown, rows - 1));
  }

  // All threads make the same calls of `visit(loaded, row)`, so some are for rows past the end.
  template <typename Visit>
  INGOT_DEVICE void for_each(Visit visit) {
#pragma unroll 1
    for (Index base = 0; base < rows; base += kHeld * kDown) {
      if (base > 0) fill(held, base);
#pragma unroll
      for (int i = 0; i < kHeld; ++i) visit(held[i], base + first + i * kDown);
    }
  }
};

template <int kHeld, int kDown, typename Load>
INGOT_DEVICE auto stream_rows(int first, Index rows, Load load) {
  RowStream<kHeld, kDown, Load> stream = {load, first, rows};
  stream.fill(stream.held, 0);
  return stream;
}

// Adds up the block's vectors. Thread c gets the total for the block's channel c.
template <int kThreads, int kAcross, int kWidth>
INGOT_DEVICE float total_by_channel(Lanes<float, kWidth> sums) {
  __shared__ Lanes<float, kWidth> of_warp[kThreads / 32][kAcross];
#pragma unroll
  for (float& sum : sums.at) sum = combine_in_warp<Sum<float>, kAcross, 32>(sum);
  if (threadIdx.x % 32 < kAcross) of_warp[threadIdx.x / 32][threadIdx.x % 32] = sums;
  __syncthreads();
  float total = 0;
  if (threadIdx.x < kAcross * kWidth) {
#pragma unroll
    for (const auto& part : of_warp) total += part[threadIdx.x / kWidth].at[threadIdx.x % kWidth];
  }
  return total;
}

// `Shape` gives kBlocks; kThreads; kVectors of channels in a block, and kAcross, the next power of
// two; kChannels; kUnits, at most kThreads; and kHeldPixels and kHeldUnits for the streams.
// Both weights are (unit, channel). `hidden` and `gate` are the layers' Epilogues.
template <typename Shape, typename X, typename First, typename Second, typename Hidden,
          typename Gate, typename Out>
INGOT_DEVICE void squeeze_excite(Index pixels, X x, First first, Second second, Hidden hidden,
                                 Gate gate, Out out) {
  constexpr int kWidth = X::kWidth;
  constexpr int kAcross = Shape::kAcross;
  constexpr int kDown = Shape::kThreads / kAcross;
  using Values = Lanes<float, kWidth>;
  __shared__ Values by_channel[kAcross];
  __shared__ Mailbox<Shape::kBlocks, Shape::kUnits> partial;
  __shared__ float units[Shape::kUnits];
  const int thread = threadIdx.x;
  const int across = thread % kAcross;
  const int down = thread / kAcross;
  const int rank = blockIdx.x % Shape::kBlocks;
  const Index image = blockIdx.x / Shape::kBlocks;
  const int first_channel = rank * Shape::kVectors * kWidth;
  const bool is_used =
      across < Shape::kVectors && first_channel + across * kWidth < Shape::kChannels;
  const int channel = is_used ? first_channel + across * kWidth : first_channel;
  const auto share_by_channel = [&](float value) {
    if (thread < kAcross * kWidth) by_channel[thread / kWidth].at[thread % kWidth] = value;
    __syncthreads();
    return by_channel[across];
  };

  release_next_kernel();
  auto first_rows = stream_rows<Shape::kHeldUnits, kDown>(
      down, Shape::kUnits, [=](Index unit) { return first.load(unit, channel); });
  auto second_rows = stream_rows<Shape::kHeldUnits, kDown>(
      down, Shape::kUnits, [=](Index unit) { return second.load(unit, channel); });
  partial.open();
  wait_for_inputs();
  auto x_rows = stream_rows<Shape::kHeldPixels, kDown>(
      down, pixels, [=](Index pixel) { return x.load(image, pixel, channel); });
  const auto hidden_operands = hidden.fetch(image, at_most(thread, Shape::kUnits - 1));
  const auto gate_operands =
      gate.fetch(image, at_most(first_channel + thread, Shape::kChannels - 1));

  Values sums = {};
  x_rows.for_each([&](const auto& values, Index pixel) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) sums.at[lane] += pixel < pixels ? values[lane] : 0;
  });
  auto out_rows = stream_rows<Shape::kHeldPixels, kDown>(
      down, pixels, [=](Index pixel) { return out.fetch(image, pixel, channel); });
  const Values means =
      share_by_channel(total_by_channel<Shape::kThreads, kAcross>(sums) * (1.0F / pixels));

  first_rows.for_each([&](const auto& weights, Index unit) {
    float sum = 0;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) sum += weights[lane] * means[lane];
    sum = combine_in_warp<Sum<float>, 1, kAcross>(is_used ? sum : 0);
#pragma unroll
    for (int base = 0; base < Shape::kBlocks; base += kAcross) {
      if (base + across < Shape::kBlocks && unit < Shape::kUnits) {
        partial.send(rank, base + across, unit, sum);
      }
    }
  });
  partial.wait_for_all();
  if (thread < Shape::kUnits) {
    float total = 0;
#pragma unroll
    for (const auto& part : partial.from) total += part[thread];
    units[thread] = hidden.apply(total, hidden_operands, 0);
  }
  __syncthreads();

  sums = {};
  second_rows.for_each([&](const auto& weights, Index unit) {
    if (unit >= Shape::kUnits) return;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) sums.at[lane] += weights[lane] * units[unit];
  });
  const Values gates = share_by_channel(
      gate.apply(total_by_channel<Shape::kThreads, kAcross>(sums), gate_operands, 0));
  out_rows.for_each([&](const auto& operands, Index pixel) {
    if (is_used && pixel < pixels) out.store(gates, operands, image, pixel, channel);
  });
}

// Depthwise convolution over two axes. A thread keeps the weights of a few channels in registers,
// and computes a tile of kRows by kColumns pixels, so that most of what it loads is used often.
#pragma once

#include "plain/window.cuh"

// Calls visit(position, tap) for each of kCount results that uses the tile's input `offset`.
template <typename Axis, int kCount, typename Visit>
INGOT_DEVICE void for_each_use(int offset, Visit visit) {
#pragma unroll
  for (int position = 0; position < kCount; ++position) {
    const int distance = offset - position * Axis::kStride;
    if (distance >= 0 && distance % Axis::kDilation == 0 &&
        distance / Axis::kDilation < Axis::kTaps) {
      visit(position, distance / Axis::kDilation);
    }
  }
}

template <typename Axis, int kCount>
constexpr int kSpan = (kCount - 1) * Axis::kStride + (Axis::kTaps - 1) * Axis::kDilation + 1;

template <typename Window, typename Weight>
INGOT_DEVICE auto load_taps(Weight weight, Index channel) {
  Array<typename Weight::Stored, Window::kTaps> taps;
#pragma unroll
  for (int tap = 0; tap < Window::kTaps; ++tap) taps.at[tap] = weight.load(tap, channel);
  return taps;
}

// out(image, row, column, channel).
template <int kRows, int kColumns, typename Depth, typename Height, typename Width, typename X,
          typename Taps, typename Out>
INGOT_DEVICE void depthwise_tile(Window<Depth, Height, Width> window, X x, const Taps& weights,
                                 Out out, Index image, Index top, Index left, Index channel) {
  constexpr int kWidth = X::kWidth;
  constexpr int kDown = kSpan<Height, kRows>;
  constexpr int kAcross = kSpan<Width, kColumns>;
  const Height height = window.height;
  const Width width = window.width;
  typename Out::Operands operands[kRows][kColumns];
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) {
    operands[i / kColumns][i % kColumns] =
        out.fetch(image, at_most(top + i / kColumns, height.output - 1),
                  at_most(left + i % kColumns, width.output - 1), channel);
  }
  typename X::Stored patch[kDown][kAcross];
#pragma unroll
  for (int i = 0; i < kDown * kAcross; ++i) {
    const Index row = height.source(top, 0) + i / kAcross;
    const Index column = width.source(left, 0) + i % kAcross;
    patch[i / kAcross][i % kAcross] =
        x.load_or_zero(is_within(row, height.input) & is_within(column, width.input), image, 0, row,
                       column, channel);
  }

  decltype(+weights.at[0][0]) sums[kRows][kColumns][kWidth] = {};
#pragma unroll
  for (int i = 0; i < kDown * kAcross; ++i) {
    for_each_use<Height, kRows>(i / kAcross, [&](int row, int row_tap) {
      for_each_use<Width, kColumns>(i % kAcross, [&](int column, int column_tap) {
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
          sums[row][column][lane] += patch[i / kAcross][i % kAcross][lane] *
                                     weights.at[row_tap * Width::kTaps + column_tap][lane];
        }
      });
    });
  }
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) {
    const int row = i / kColumns;
    const int column = i % kColumns;
    if (top + row < height.output && left + column < width.output) {
      out.store(sums[row][column], operands[row][column], image, top + row, left + column, channel);
    }
  }
}

template <int kRows, int kColumns, int kThreads, bool kHasConstants, typename Window, typename X,
          typename Weight, typename Out>
INGOT_DEVICE void depthwise(Index images, Index channels, Window window, X x, Weight weight,
                            Out out) {
  Index image = thread_number<kThreads>();
  const Index channel = take_coordinate(image, channels / X::kWidth) * X::kWidth;
  const Index left = take_coordinate(image, divide_up(window.width.output, kColumns)) * kColumns;
  const Index top = take_coordinate(image, divide_up(window.height.output, kRows)) * kRows;
  const auto taps = start_with<kHasConstants>([&] { return load_taps<Window>(weight, channel); });
  if (image < images)
    depthwise_tile<kRows, kColumns>(window, x, taps, out, image, top, left, channel);
}

// Sliding windows over x(image, depth, row, column, channel). An image of two axes has a depth of
// one. A pixel is a flat index over the images and the result's spatial axes.
#pragma once

#include "plain/elementwise.cuh"
#include "plain/reducers.cuh"

template <int kWindow, int kStep, int kSpacing, int kBefore>
struct WindowAxis {
  static constexpr int kTaps = kWindow;
  static constexpr int kStride = kStep;
  static constexpr int kDilation = kSpacing;

  Index input;
  Index output;

  INGOT_DEVICE Index source(Index position, int tap) const {
    return position * kStride + tap * kDilation - kBefore;
  }
};

struct Tap {
  Index image, depth, row, column;
  bool is_inside;
};

template <typename Depth, typename Height, typename Width>
struct Window {
  static constexpr int kTaps = Depth::kTaps * Height::kTaps * Width::kTaps;

  Depth depth;
  Height height;
  Width width;

  INGOT_DEVICE Tap locate(Index pixel, unsigned number) const {
    Tap tap;
    tap.column = width.source(take_coordinate(pixel, width.output), number % Width::kTaps);
    number /= Width::kTaps;
    tap.row = height.source(take_coordinate(pixel, height.output), number % Height::kTaps);
    tap.depth = depth.source(take_coordinate(pixel, depth.output), number / Height::kTaps);
    tap.image = pixel;
    tap.is_inside = is_within(tap.depth, depth.input) & is_within(tap.row, height.input) &
                    is_within(tap.column, width.input);
    return tap;
  }
};

template <typename Depth, typename Height, typename Width>
INGOT_DEVICE auto window_of(Depth depth, Height height, Width width) {
  return Window<Depth, Height, Width>{depth, height, width};
}

template <typename X>
INGOT_DEVICE auto load_tap(X x, const Tap& tap, Index channel) {
  return x.load_or_zero(tap.is_inside, tap.image, tap.depth, tap.row, tap.column, channel);
}

// The vector of results at flat index i, which runs over pixels and then channels.
template <typename Reducer, typename Window, typename X>
INGOT_DEVICE auto pool_at(Index i, Index channels, Window window, X x) {
  constexpr int kBatch = Window::kTaps <= 25 ? Window::kTaps : 8;
  const Index channel = take_coordinate(i, channels);
  Lanes<typename X::Value, X::kWidth> results;
#pragma unroll
  for (auto& result : results.at) result = Reducer::identity();
  int count = 0;
#pragma unroll 1
  for (int first = 0; first < Window::kTaps; first += kBatch) {
    typename X::Stored loaded[kBatch];
    bool is_inside[kBatch];
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      Tap tap = window.locate(i, first + j);
      is_inside[j] = tap.is_inside &= first + j < Window::kTaps;
      loaded[j] = load_tap(x, tap, channel);
    }
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      if (!is_inside[j]) continue;
      ++count;
#pragma unroll
      for (int lane = 0; lane < X::kWidth; ++lane) {
        results.at[lane] = Reducer::combine(results.at[lane], loaded[j][lane]);
      }
    }
  }
#pragma unroll
  for (auto& result : results.at) result = Reducer::finish(result, count);
  return results;
}

// As pool_at for a maximum of half types, which sm_80 can compare in pairs without widening them.
template <typename T, typename Window, typename X>
INGOT_DEVICE auto paired_max_at(Index i, Index channels, Window window, X x) {
  constexpr unsigned kLowestPair = kIsSame<T, Half> ? 0xfc00fc00 : 0xff80ff80;
  const Index channel = take_coordinate(i, channels);
  typename X::Stored lowest;
#pragma unroll
  for (unsigned& word : lowest.words) word = kLowestPair;
  typename X::Stored peaks = lowest;
#pragma unroll
  for (int number = 0; number < Window::kTaps; ++number) {
    const Tap tap = window.locate(i, number);
    typename X::Stored loaded = lowest;
    if (tap.is_inside) loaded = x.load(tap.image, tap.depth, tap.row, tap.column, channel);
#pragma unroll
    for (int j = 0; j < X::kWidth / 2; ++j) {
      if constexpr (kIsSame<T, Half>) {
        asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(peaks.words[j]) : "r"(loaded.words[j]));
      } else {
        asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(peaks.words[j]) : "r"(loaded.words[j]));
      }
    }
  }
  return peaks;
}

// The same for 8-bit codes, which are compared in fours.
template <typename T, typename Window, typename X>
INGOT_DEVICE auto quad_max_at(Index i, Index channels, Window window, X x) {
  constexpr bool kIsSigned = kIsSame<T, signed char>;
  const Index channel = take_coordinate(i, channels);
  typename X::Stored lowest;
#pragma unroll
  for (unsigned& word : lowest.words) word = kIsSigned ? 0x80808080 : 0;
  typename X::Stored peaks = lowest;
#pragma unroll
  for (int number = 0; number < Window::kTaps; ++number) {
    const Tap tap = window.locate(i, number);
    typename X::Stored loaded = lowest;
    if (tap.is_inside) loaded = x.load(tap.image, tap.depth, tap.row, tap.column, channel);
#pragma unroll
    for (int j = 0; j < X::kWidth / 4; ++j) {
      peaks.words[j] = kIsSigned ? __vmaxs4(peaks.words[j], loaded.words[j])
                                 : __vmaxu4(peaks.words[j], loaded.words[j]);
    }
  }
  return peaks;
}

// A convolution's input as the matrix (group, pixel, tap and channel).
template <typename Window, typename X>
struct Patches {
  static constexpr int kWidth = X::kWidth;
  using Value = typename X::Value;
  using Stored = typename X::Stored;

  Window window;
  X x;
  Index group_channels;

  INGOT_DEVICE Stored load_or_zero(bool is_inside, Index group, Index pixel, Index k) const {
    const Index channel = take_coordinate(k, group_channels);
    Tap tap = window.locate(pixel, k);
    tap.is_inside &= is_inside;
    return load_tap(x, tap, group * group_channels + channel);
  }
};

template <typename Window, typename X>
INGOT_DEVICE auto patches_of(Window window, X x, Index group_channels) {
  return Patches<Window, X>{window, x, group_channels};
}

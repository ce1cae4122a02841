// A pointwise convolution and the depthwise one after it, as in an inverted residual block. The
// wide tensor between them exists only in shared memory, a patch of pixels by some channels at a
// time.
#pragma once

#include "plain/depthwise.cuh"
#include "warp_mma.cuh"

// A thread's share of one row of an operand: four of each 16 columns, in place of the usual two and
// two. Both operands are dealt out so, which leaves their product the same.
template <typename T, int kSteps>
struct DepthFragment {
  Pairs<T, 4> steps[kSteps];

  template <typename X, typename... Row>
  INGOT_DEVICE void load(X x, int depth, Row... row) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int k = 16 * step + threadIdx.x % 4 * 4;
      steps[step] = x.load_or_zero(k < depth, row..., k);
    }
  }
};

// Sixteen pixels by 32 channels. A thread gets eight neighbouring channels of two pixels.
template <typename T, int kSteps>
INGOT_DEVICE void expand_pixels(const DepthFragment<T, kSteps> (&pixels)[2],
                                const DepthFragment<T, kSteps> (&weights)[4], float (&sums)[16]) {
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const unsigned* upper = pixels[0].steps[step].words;
    const unsigned* lower = pixels[1].steps[step].words;
    const unsigned a[4] = {upper[0], lower[0], upper[1], lower[1]};
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      warp_mma<T>(sums + 4 * j, a, weights[j].steps[step].words[0],
                  weights[j].steps[step].words[1]);
    }
  }
}

// `Shape` gives: Element; kDepth and kChannels, before and after expanding; kWarps; kGroups of 32
// channels in a block; kRows by kColumns results for a thread, and kTilesDown by kTilesAcross such
// tiles for a block; kPatchRows by kPatchColumns pixels that those need; and kBatch, how many times
// 16 pixels a warp loads at once. expand(channel, k); x(image, row, column, k).
template <typename Shape, typename Window, typename X, typename Expand, typename Activation,
          typename Weight, typename Out>
INGOT_DEVICE void expand_depthwise(Window window, X x, Expand expand, Activation activation,
                                   Weight weight, Out out) {
  using T = typename Shape::Element;
  constexpr int kSteps = (Shape::kDepth + 15) / 16;
  constexpr int kOwnChannels = 32 * Shape::kGroups;
  constexpr int kPitch = kOwnChannels + 8;  // against bank conflicts
  constexpr int kPixels = Shape::kPatchRows * Shape::kPatchColumns;
  constexpr int kPixelStep = 16 * Shape::kWarps / Shape::kGroups;
  constexpr int kTileThreads = kOwnChannels / 2;
  extern __shared__ Pairs<Half, 8> dynamic_shared[];
  T* const patch = reinterpret_cast<T*>(dynamic_shared);

  Index image = blockIdx.x;
  const int first_channel =
      take_coordinate(image, divide_up(Shape::kChannels, kOwnChannels)) * kOwnChannels;
  constexpr int kAcross = Shape::kTilesAcross * Shape::kColumns;
  constexpr int kDown = Shape::kTilesDown * Shape::kRows;
  const Index left = take_coordinate(image, divide_up(window.width.output, kAcross)) * kAcross;
  const Index top = take_coordinate(image, divide_up(window.height.output, kDown)) * kDown;
  const Index patch_left = scalar::relu(window.width.source(left, 0));
  const Index patch_top = scalar::relu(window.height.source(top, 0));
  const int warp = threadIdx.x / 32;
  const int quad = threadIdx.x % 32 / 4;
  const int group_channel = warp % Shape::kGroups * 32;
  const int stored_channel = group_channel + threadIdx.x % 4 * 8;
  const int channel = first_channel + threadIdx.x % kTileThreads * 2;

  release_next_kernel();
  DepthFragment<T, kSteps> weights[4];
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    const int row = first_channel + group_channel + quad / 2 * 8 + 2 * j + quad % 2;
    weights[j].load(expand, Shape::kDepth, at_most(row, Shape::kChannels - 1));
  }
  const auto taps = load_taps<Window>(weight, at_most(channel, Shape::kChannels - 2));
  wait_for_inputs();
  const auto operands =
      activation.fetch(image, at_most(first_channel + stored_channel, Shape::kChannels - 8));

#pragma unroll 1
  for (int base = warp / Shape::kGroups * 16; base < kPixels; base += Shape::kBatch * kPixelStep) {
    const auto pixel_of = [&](int i) { return base + i / 2 * kPixelStep + i % 2 * 8 + quad; };
    DepthFragment<T, kSteps> pixels[Shape::kBatch][2];
#pragma unroll
    for (int i = 0; i < 2 * Shape::kBatch; ++i) {
      const int pixel = at_most(pixel_of(i), kPixels - 1);
      pixels[i / 2][i % 2].load(
          x, Shape::kDepth, image,
          at_most(patch_top + quotient(pixel, Shape::kPatchColumns), window.height.input - 1),
          at_most(patch_left + modulo(pixel, Shape::kPatchColumns), window.width.input - 1));
    }
#pragma unroll
    for (int i = 0; i < Shape::kBatch; ++i) {
      float sums[16] = {};
      expand_pixels(pixels[i], weights, sums);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Lanes<float, 8> values;
#pragma unroll
        for (int lane = 0; lane < 8; ++lane) {
          values.at[lane] = activation.apply(sums[accumulator_index(half, lane)], operands, lane);
        }
        const int pixel = pixel_of(2 * i + half);
        if (pixel < kPixels) {
          *reinterpret_cast<Pairs<T, 8>*>(patch + pixel * kPitch + stored_channel) =
              Pairs<T, 8>::from(values);
        }
      }
    }
  }
  __syncthreads();

  if (channel >= Shape::kChannels) return;
  const auto expanded = tensor<T, 2, true>([=](int, Index, Index, Index row, Index column,
                                               Index at) {
    return patch + static_cast<int>(
                       ((row - patch_top) * Shape::kPatchColumns + column - patch_left) * kPitch +
                       at - first_channel);
  });
#pragma unroll 1
  for (int tile = threadIdx.x / kTileThreads; tile < Shape::kTilesDown * Shape::kTilesAcross;
       tile += 32 * Shape::kWarps / kTileThreads) {
    depthwise_tile<Shape::kRows, Shape::kColumns>(
        window, expanded, taps, out, image,
        top + quotient(tile, Shape::kTilesAcross) * Shape::kRows,
        left + modulo(tile, Shape::kTilesAcross) * Shape::kColumns, channel);
  }
}

// Non-maximum suppression in one block of 32 warps, which settles 32 boxes at a time.
#pragma once

#include "plain/reducers.cuh"

template <typename T>
struct Box {
  T left, top, right, bottom;

  INGOT_DEVICE T area() const { return (right - left) * (bottom - top); }

  INGOT_DEVICE bool overlaps(const Box& other, double threshold) const {
    const T width = fmax(fmin(right, other.right) - fmax(left, other.left), T{0});
    const T height = fmax(fmin(bottom, other.bottom) - fmax(top, other.top), T{0});
    const T shared = width * height;
    return shared / (area() + other.area() - shared) > threshold;
  }
};

template <typename Boxes, typename Kept>
INGOT_DEVICE void suppress(Index count, double threshold, Boxes boxes, Kept kept) {
  using T = typename Boxes::Value;
  constexpr int kThreads = 32 * 32;
  __shared__ Box<T> batch[32];
  __shared__ unsigned beaten_by[32];  // for each box of the batch, the later ones that it overlaps
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const auto box_at = [&](Index i) {
    return Box<T>{boxes.get(i, 0), boxes.get(i, 1), boxes.get(i, 2), boxes.get(i, 3)};
  };
  start();
  for (Index i = threadIdx.x; i < count; i += kThreads) kept.set(true, i);
  for (Index first = 0; first < count; first += 32) {
    __syncthreads();
    const Box<T> own = box_at(at_most(first + lane, count - 1));
    const Box<T> rival = box_at(at_most(first + warp, count - 1));
    unsigned alive = __ballot_sync(kWholeWarp, first + lane < count && kept.get(first + lane));
    const unsigned beaten =
        __ballot_sync(kWholeWarp, lane > warp && rival.overlaps(own, threshold));
    if (lane == 0) {
      batch[warp] = rival;
      beaten_by[warp] = beaten;
    }
    __syncthreads();
    for (int i = 0; i < 32; ++i) {
      if (alive >> i & 1) alive &= ~beaten_by[i];
    }
    if (warp == 0 && first + lane < count) kept.set(alive >> lane & 1, first + lane);
    for (Index i = first + 32 + threadIdx.x; i < count; i += kThreads) {
      if (!kept.get(i)) continue;
      const Box<T> later = box_at(i);
      for (unsigned rest = alive; rest != 0; rest &= rest - 1) {
        if (!batch[__ffs(rest) - 1].overlaps(later, threshold)) continue;
        kept.set(false, i);
        break;
      }
    }
  }
}

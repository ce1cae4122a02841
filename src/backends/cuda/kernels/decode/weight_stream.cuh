// Brings a block's weights from memory through a ring in shared memory. A warp reads back only
// what it asked for itself, so the ring needs no barrier, and it fills while the kernels before
// this one still run.
#pragma once

#include "hopper.cuh"
#include "plain/access.cuh"

// A warp multiplies this many rows of weights at once, each by the same activations.
constexpr int kTileColumns = 4;

template <typename Word>
INGOT_DEVICE void copy_later(Word* to, const void* from) {
  if constexpr (__CUDA_ARCH__ < 800) {
    *to = *static_cast<const Word*>(from);
  } else if constexpr (sizeof(Word) == 16) {
    // Weights are read once, and should not push activations and caches out of L2.
    unsigned long long policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile(
        "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
        "l"(from), "l"(policy)
        : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from)
                 : "memory");
  }
}

INGOT_DEVICE void end_copy_group() {
  if constexpr (__CUDA_ARCH__ >= 800) asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int kStillRunning>
INGOT_DEVICE void wait_for_copy_groups() {
  if constexpr (__CUDA_ARCH__ >= 800) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStillRunning) : "memory");
  }
}

// A format says how one matrix is stored and multiplied, 16 bytes of a row (a "vector") at a time:
//   Slot<kThreads>          where a vector of each of a tile's columns waits, for every thread
//   Activations<kVectors>   a row of the left factor in shared memory, which `put` fills
//   request, multiply

// Weights of the activations' own type.
template <typename T>
struct PlainWeights {
  static constexpr int kPerVector = 16 / sizeof(T);
  static constexpr int kPerPiece = kPerVector;  // activations that a thread prepares at once
  using Packed = Choose<sizeof(T) == 2, Pairs<T, 8>, Lanes<T, 4>>;

  template <int kThreads>
  struct Slot {
    Packed vectors[kTileColumns][kThreads];
  };

  template <int kVectors>
  struct Activations {
    Packed vectors[kVectors];

    INGOT_DEVICE void put(int piece, const Lanes<float, kPerPiece>& values) {
      if (piece < kVectors) vectors[piece] = Packed::from(values);
    }
  };

  const T* weights;
  Index pitch;

  template <int kThreads>
  INGOT_DEVICE void request(Slot<kThreads>& slot, int place, Index column, int vector) const {
    copy_later(&slot.vectors[place][threadIdx.x], weights + column * pitch + vector * kPerVector);
  }

  template <int kThreads, int kVectors, int kRows>
  INGOT_DEVICE void multiply(const Slot<kThreads>& slot, int place, Index /*column*/, int vector,
                             const Activations<kVectors> (&x)[kRows], float (&sums)[kRows]) const {
    const Packed weight = slot.vectors[place][threadIdx.x];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Packed values = x[row].vectors[vector];
#pragma unroll
      for (int i = 0; i < kPerVector; ++i) sums[row] = fmaf(weight[i], values[i], sums[row]);
    }
  }
};

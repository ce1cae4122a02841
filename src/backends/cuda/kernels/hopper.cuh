// Hopper's asynchronous machinery: barriers, the tensor copy engine, clusters and warpgroup matrix
// instructions. Shared memory is named by 32-bit addresses throughout.
#pragma once

#include "common.cuh"

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// The same in every lane, in a way that the compiler can see.
__device__ __forceinline__ int warp_index() {
  return __shfl_sync(0xffffffff, threadIdx.x / 32, 0);
}

// True in one lane of a converged warp.
__device__ __forceinline__ bool elect_one() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// ---- Clusters ----

__device__ __forceinline__ void cluster_sync() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// The address of the same place in another block of the cluster.
__device__ __forceinline__ unsigned in_block(unsigned address, int rank) {
  unsigned mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

// ---- Barriers ----

// A phase completes once enough threads have arrived and every expected byte has been written.
struct Barrier {
  unsigned address;

  __device__ Barrier operator[](int index) const { return {address + 8 * index}; }

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  __device__ void arrive_in_block(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank))
                 : "memory");
  }

  __device__ void arrive_expecting(unsigned bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // Waits for phase number `phase`, which must be the current one or the one before. A new barrier
  // counts phase -1 as complete.
  __device__ void wait(unsigned phase) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "RETRY: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra RETRY; }" ::"r"(address),
        "r"(phase & 1)
        : "memory");
  }
};

// Between initialising barriers and the block- or cluster-wide sync that precedes their use.
__device__ __forceinline__ void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// ---- The tensor copy engine. Coordinates come innermost first. ----

__device__ __forceinline__ void prefetch_map(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

__device__ __forceinline__ void load_box(unsigned to, const TensorMap* map, Barrier done, int x,
                                         int y) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4}], [%2];" ::"r"(to),
      "l"(map), "r"(done.address), "r"(x), "r"(y)
      : "memory");
}

__device__ __forceinline__ void load_box(unsigned to, const TensorMap* map, Barrier done, int x,
                                         int y, int z, int w) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
      "l"(map), "r"(done.address), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

// Loads consecutive windows' pixels at one tap, starting with the window whose corner is (x, y).
__device__ __forceinline__ void load_im2col(unsigned to, const TensorMap* map, Barrier done,
                                            int channel, int x, int y, int image,
                                            unsigned short tap_x, unsigned short tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(map), "r"(done.address), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(tap_x), "h"(tap_y)
      : "memory");
}

// ---- Warpgroup matrix instructions. `wgmma_function` generates the products themselves. ----

// Describes rows of kRowBytes, swizzled over that width, in groups of eight `group_pitch` apart.
template <int kRowBytes>
__device__ __forceinline__ unsigned long long matrix_descriptor(unsigned address,
                                                                unsigned group_pitch = 8 *
                                                                                       kRowBytes) {
  constexpr unsigned kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
  const unsigned low = (address & 0x3ffff) >> 4 | 1 << 16;
  const unsigned high = group_pitch >> 4 | kSwizzle << 30;
  return static_cast<unsigned long long>(high) << 32 | low;
}

__device__ __forceinline__ void wgmma_begin() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kStillRunning>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillRunning) : "memory");
}

// Keeps the compiler from moving uses of accumulators across a wait.
template <int kCount>
__device__ __forceinline__ void pin(float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(values[i])::"memory");
}

template <int kCount>
__device__ __forceinline__ void pin(int (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(values[i])::"memory");
}

template <int kRegisters>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Blocks that work on one problem together. A cluster of one block needs no Hopper instruction.
#pragma once

#include "hopper.cuh"
#include "plain/access.cuh"

// Afterwards each thread sees all that the cluster's threads wrote before.
template <int kBlocks>
INGOT_DEVICE void sync_cluster() {
  if constexpr (kBlocks == 1) {
    __syncthreads();
  } else {
    __syncwarp();
    asm volatile("barrier.cluster.arrive.aligned;\nbarrier.cluster.wait.aligned;" ::: "memory");
  }
}

// Lets each block of a cluster send kCount floats to every block, once. It lives in shared memory,
// and needs none of the fences that make `sync_cluster` slow.
template <int kBlocks, int kCount>
struct Mailbox {
  unsigned long long arrived;
  float from[kBlocks][kCount];

  INGOT_DEVICE void open() {
    if constexpr (kBlocks > 1) {
      if (threadIdx.x == 0) {
        barrier().init(1);
        barrier().arrive_expecting(sizeof(from));
        publish_barriers();
      }
      __syncthreads();
      cluster_sync();
    }
  }

  INGOT_DEVICE void send(int sender, int receiver, int index, float value) {
    if constexpr (kBlocks == 1) {
      from[0][index] = value;
    } else {
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
              in_block(shared_address(&from[sender][index]), receiver)),
          "f"(value), "r"(in_block(barrier().address, receiver))
          : "memory");
    }
  }

  // The block's own threads also meet here.
  INGOT_DEVICE void wait_for_all() {
    __syncthreads();
    if constexpr (kBlocks > 1) barrier().wait(0);
  }

  INGOT_DEVICE Barrier barrier() const { return {shared_address(&arrived)}; }
};

// Blocks that work on one problem together. A cluster of one block needs no Hopper instruction.
#pragma once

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

// Adds up the partial sums of a cluster whose blocks each took a part of the depth.
//
// Each band of eight rows belongs to one block. The others push their sums for it into that block's
// shared memory, so the exchange costs one trip and no cluster-wide wait. The order of addition is
// fixed, and with it the result's bits.
#pragma once

#include "hopper.cuh"

template <typename Sum, int kSplits, int kWarps, int kBlocks, int kColumns>
class SplitSums {
 public:
  static constexpr int kRows = 2 * kBlocks;  // of a thread, each in a band of its own
  static constexpr int kBands = kWarps * kRows;
  static constexpr int kBandBytes = 8 * kColumns * 4;
  static constexpr int kInboxBytes = (kBands + kSplits - 1) / kSplits * (kSplits - 1) * kBandBytes;

  static __device__ int incoming_bytes(int rank) {
    return (kBands - rank + kSplits - 1) / kSplits * (kSplits - 1) * kBandBytes;
  }

  __device__ SplitSums(unsigned inbox, Barrier delivered, int rank, int warp)
      : inbox_(inbox), delivered_(delivered), rank_(rank), warp_(warp) {}

  __device__ bool owns(int r) const { return owner(r) == rank_; }

  // Leaves the totals in the rows that this block owns.
  __device__ void exchange(Sum (&sums)[kBlocks][kColumns / 2]) const {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (!owns(r)) send(r, sums[r / 2]);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (owns(r)) receive(r, sums[r / 2]);
    }
  }

 private:
  static __device__ int bits(int sum) {
    return sum;
  }
  static __device__ int bits(float sum) {
    return __float_as_int(sum);
  }

  __device__ unsigned band(int r) const {
    return warp_ * kRows + r;
  }
  __device__ int owner(int r) const {
    return band(r) % kSplits;
  }

  // `sender` counts the blocks other than the owner.
  __device__ unsigned slot(int r, int sender) const {
    return inbox_ + (band(r) / kSplits * (kSplits - 1) + sender) * kBandBytes +
           threadIdx.x % 32 * 16;
  }

  __device__ void send(int r, const Sum (&sums)[kColumns / 2]) const {
    const unsigned to = in_block(slot(r, rank_ - (rank_ > owner(r))), owner(r));
    const unsigned done = in_block(delivered_.address, owner(r));
#pragma unroll
    for (int quad = 0; quad < kColumns / 16; ++quad) {
      const int i = 8 * quad + r % 2 * 2;
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
          " [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to + quad * 512),
          "r"(done), "r"(bits(sums[i])), "r"(bits(sums[i + 1])), "r"(bits(sums[i + 4])),
          "r"(bits(sums[i + 5]))
          : "memory");
    }
  }

  __device__ void receive(int r, Sum (&sums)[kColumns / 2]) const {
    delivered_.wait(0);
#pragma unroll
    for (int sender = 0; sender < kSplits - 1; ++sender) {
#pragma unroll
      for (int quad = 0; quad < kColumns / 16; ++quad) {
        const auto part = *static_cast<const Vector<Sum, 4>*>(
            __cvta_shared_to_generic(slot(r, sender) + quad * 512));
        const int i = 8 * quad + r % 2 * 2;
        sums[i] += part.at[0];
        sums[i + 1] += part.at[1];
        sums[i + 4] += part.at[2];
        sums[i + 5] += part.at[3];
      }
    }
  }

  unsigned inbox_;
  Barrier delivered_;
  int rank_;
  int warp_;
};

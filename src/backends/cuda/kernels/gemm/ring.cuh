#pragma once

#include "hopper.cuh"

// One thread's place in a ring of shared-memory stages, which a producer fills and consumers empty.
template <int kStages>
struct Ring {
  static constexpr int kBarriers = 2 * kStages;

  Barrier barriers;
  unsigned stage;
  unsigned lap;

  // `used` counts the stages that went before.
  __device__ Ring(Barrier barriers, unsigned used)
      : barriers(barriers), stage(used % kStages), lap(used / kStages) {}

  __device__ Barrier filled() const { return barriers[stage]; }
  __device__ Barrier emptied() const { return barriers[kStages + stage]; }

  __device__ void init(int readers) const {
    for (int i = 0; i < kStages; ++i) {
      barriers[i].init(1);
      barriers[kStages + i].init(readers);
    }
  }

  __device__ void advance() {
    if (++stage == kStages) {
      stage = 0;
      ++lap;
    }
  }

  // The producer's: waits until the stage is free, and gives the barrier for its loads.
  __device__ Barrier claim(unsigned bytes) const {
    if (lap > 0) emptied().wait(lap - 1);
    filled().arrive_expecting(bytes);
    return filled();
  }

  // The producer's: waits until every stage is free.
  __device__ void drain() {
    for (int i = 0; i < kStages; ++i, advance()) emptied().wait(lap - 1);
  }

  // A consumer's: waits until the stage is filled.
  __device__ void wait() const { filled().wait(lap); }
};

// A wgmma operand's descriptor, in halves so that moving it takes one addition.
struct Descriptor {
  unsigned low;
  unsigned high;

  template <int kRowBytes>
  static __device__ Descriptor of(unsigned address, unsigned group_pitch) {
    const unsigned long long bits = matrix_descriptor<kRowBytes>(address, group_pitch);
    return {static_cast<unsigned>(bits), static_cast<unsigned>(bits >> 32)};
  }

  __device__ Descriptor operator+(unsigned bytes) const { return {low + bytes / 16, high}; }

  __device__ unsigned long long bits() const {
    unsigned long long joined;
    asm("mov.b64 %0, {%1, %2};" : "=l"(joined) : "r"(low), "r"(high));
    return joined;
  }
};

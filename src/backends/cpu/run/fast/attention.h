// The parts of attention between its two products.
#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"

namespace ingot::cpu {

// A softmax over the keys seen so far.
struct RunningSoftmax {
  float max;
  float total;  // of the exponentials of the scores less `max`
};

// Rows of floats have room up to the next multiple of a vector.
struct AttentionRoutines {
  void (*scale)(float* row, int64_t count, float factor) = nullptr;
  void (*add)(float* scores, const float* mask, int64_t count) = nullptr;
  // Adds minus infinity to each score whose byte is zero.
  void (*hide)(float* scores, const uint8_t* keep, int64_t count) = nullptr;
  // Turns the first `visible` of `count` scores into weights, and the rest into zeros. Gives the
  // factor by which the weights of earlier keys shrink.
  float (*weigh)(float* scores, int64_t visible, int64_t count, RunningSoftmax& softmax) = nullptr;

  // For a product of bfloat16 pairs, and null where there is none.
  // Rounds a row to half as many words, in place.
  void (*narrow)(float* row, int64_t count) = nullptr;
  // Makes words of two rows' elements, with zeros up to the next vector. `odd` may be null.
  void (*pair_up)(const uint16_t* even, const uint16_t* odd, int64_t count, float* words) = nullptr;
};

INGOT_DECLARE_PER_ISA(extern const AttentionRoutines kAttentionRoutines)

}  // namespace ingot::cpu

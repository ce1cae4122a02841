// The parts of attention between its two products.
#pragma once

#include <cstdint>

#include "backends/cpu/run/tile.h"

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
  // As `weigh`, for scores that are yet to be multiplied by a positive `scale`. The weights take
  // their place as pairs, with zeros up to a whole vector of words.
  float (*weigh_in_pairs)(float* scores, int64_t visible, int64_t count, float scale,
                          RunningSoftmax& softmax) = nullptr;
  // Makes a row of `pitch` words of each two rows of values. What they lack is zero.
  void (*pair_up)(const Tile& values, int64_t rows, int64_t columns, float* words,
                  int64_t pitch) = nullptr;
};

INGOT_DECLARE_PER_ISA(extern const AttentionRoutines kAttentionRoutines)

}  // namespace ingot::cpu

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

// Some rows of scores, and the sums that earlier keys have given those rows.
struct ScoreRows {
  float* scores = nullptr;
  int64_t pitch = 0;
  int64_t rows = 1;  // at most kAmxTileRows
  int64_t count = 0;
  const int64_t* visible = nullptr;     // for each row, so many of its first scores
  RunningSoftmax* softmaxes = nullptr;  // for each row
  float* sums = nullptr;
  int64_t sum_pitch = 0;  // all of which are rescaled
};

// Rows of floats have room up to the next multiple of a vector.
struct AttentionRoutines {
  void (*scale)(float* row, int64_t count, float factor) = nullptr;
  void (*add)(float* scores, const float* mask, int64_t count) = nullptr;
  // Adds minus infinity to each score whose byte is zero.
  void (*hide)(float* scores, const uint8_t* keep, int64_t count) = nullptr;
  // Turns the visible scores into weights and the rest into zeros, and shrinks the sums to match.
  void (*weigh)(const ScoreRows& rows) = nullptr;

  // For a product of bfloat16 pairs, and null where there is none.
  // As `weigh`, for scores that are yet to be multiplied by a positive `scale`. The weights take
  // their place as pairs, with zeros up to a whole vector of words.
  void (*weigh_in_pairs)(const ScoreRows& rows, float scale) = nullptr;
  // Makes a row of `pitch` words of each two rows of values. What they lack is zero.
  void (*pair_up)(const Tile& values, int64_t rows, int64_t columns, float* words,
                  int64_t pitch) = nullptr;
};

INGOT_DECLARE_PER_ISA(extern const AttentionRoutines kAttentionRoutines)

}  // namespace ingot::cpu

// Scores that overflowed must end in an error, and never in a plausible answer.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "tasks/common/error.h"

namespace ingot::tasks {

[[noreturn]] inline void refuse_scores() {
  stop(INGOT_BAD_INPUT, "the model's scores are not finite: export it at a wider precision");
}

// Minus infinity is allowed, as it is how a model forbids a token.
inline void check_scores(std::span<const float> scores) {
  int sound = 0;  // a count, unlike a search, is done with vectors
  for (const float score : scores) sound += score < INFINITY ? 1 : 0;
  if (sound != std::ssize(scores)) refuse_scores();
}

// Takes what `best` of python/ingot/_export/sampling.py chose.
inline int64_t checked_choice(int64_t choice) {
  if (choice < 0) refuse_scores();
  return choice;
}

}  // namespace ingot::tasks

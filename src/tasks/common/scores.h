// Scores that overflowed must end in an error, and never in a plausible answer.
#pragma once

#include <cstdint>

#include "tasks/common/error.h"

namespace ingot::tasks {

[[noreturn]] inline void refuse_scores() {
  stop(INGOT_BAD_INPUT, "the model's scores are not finite: export it at a wider precision");
}

// Takes what `best` of python/ingot/_export/sampling.py chose.
inline int64_t checked_choice(int64_t choice) {
  if (choice < 0) refuse_scores();
  return choice;
}

}  // namespace ingot::tasks

// What a drawing of a plan needs to know about each step.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/plan/plan.h"

namespace ingot {

struct StepFacts {
  std::vector<int> after;  // the earlier steps whose results it reads
  std::string precision;   // of its weights if it has any, and otherwise of its result
  std::string result;      // its first result's shape, as "1x64x56x56"
  int64_t live_bytes = 0;  // of the arena, at the typical shapes
};

std::vector<StepFacts> find_step_facts(const Plan& plan);

}  // namespace ingot

// When each symbol of a plan becomes known, and from where.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/plan/plan.h"

namespace ingot {

// That axis of that operand has the size scale * symbol + shift. The operands are the plan's inputs
// in stage 0, and otherwise the results of the stage's step.
struct SymbolSource {
  Symbol symbol;
  uint32_t stage = 0;
  uint32_t operand = 0;
  uint32_t axis = 0;
  int64_t scale = 1;
  int64_t shift = 0;
};

struct Stages {
  uint32_t count = 1;
  std::vector<SymbolSource> symbols;      // in order of stage
  std::vector<uint32_t> defined_by_step;  // the stage whose symbols a step gives, or 0
  std::vector<Guard> guards;              // the plan's own, and any that its steps imply
};

Stages find_stages(const Plan& plan);

}  // namespace ingot

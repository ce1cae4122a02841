// Scalar programs that end by quantising: rounding a float, and clamping it to 8-bit codes.
#pragma once

#include <optional>

#include "compiler/ir/scalar_program.h"

namespace ingot::cuda {

// For such a program, the one that gives the float instead. The GPU's saturating conversion does
// the rest in one instruction.
std::optional<ScalarProgram> before_rounding(const ScalarProgram& program);

inline bool gives_codes(const ScalarProgram& program) {
  return before_rounding(program).has_value();
}

}  // namespace ingot::cuda

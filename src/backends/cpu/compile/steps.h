#pragma once

#include <string>

#include "compiler/backend.h"

namespace ingot::cpu {

// A step that hands all of the operation's operands, attributes and program to `kernel`.
Step kernel_step(const Operation& operation, const std::string& kernel);

}  // namespace ingot::cpu

#pragma once

#include <string>

#include "compiler/backend.h"

namespace ingot::cpu {

// The order of [N, C, spatial...] with the channels innermost.
Ints channels_last(int rank);

// A step that hands all of the operation's operands, attributes and program to `kernel`.
Step kernel_step(const Operation& operation, const std::string& kernel);

}  // namespace ingot::cpu

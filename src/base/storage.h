#pragma once

#include <cstdint>

namespace ingot {

// Where a tensor of a plan lives.
enum class Storage : uint8_t { kArena, kConstant, kState, kInput, kOutput };

}  // namespace ingot

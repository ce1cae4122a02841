// Reads the conditions on input sizes that an export keeps as Python text, such as
// "(L['x'].size()[0] % 2) == 0".
#pragma once

#include <optional>
#include <string_view>

#include "compiler/frontend/symbols.h"

namespace ingot::frontend {

// 1 only where the condition holds; nothing if it cannot be read.
std::optional<Size> parse_guard_code(std::string_view code, const SourceProgram& source,
                                     Symbols& symbols);

}  // namespace ingot::frontend

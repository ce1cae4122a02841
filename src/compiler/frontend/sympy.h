// Reads sizes that SymPy's `srepr` wrote, such as "Mul(Integer(2), Symbol('s0', integer=True))".
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/ir/size.h"

namespace ingot::frontend {

using SymbolLookup = std::function<std::optional<Size>(const std::string& name)>;

// Nothing if a symbol is unknown, or if `Size` cannot express the value exactly.
std::optional<Size> parse_srepr(std::string_view text, const SymbolLookup& lookup);

// The symbol's name, if the expression is one symbol and no more; otherwise empty.
std::string lone_symbol(std::string_view text);

}  // namespace ingot::frontend

// Writes the few small JSON documents of the front end.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/frontend/source.h"

namespace ingot::frontend {

// Items and members are JSON already. A member whose value is empty is left out.
std::string json_string(std::string_view text);
std::string json_array(const std::vector<std::string>& items);
std::string json_object(std::initializer_list<std::pair<std::string_view, std::string>> members);

// An argument that names no value, in the encoding that docs/fallback.md gives.
std::string json_literal(const Argument& argument);
// The value of an "as" member: empty unless Ingot lacks the dtype.
std::string json_foreign_dtype(const SourceDType& dtype);

}  // namespace ingot::frontend

// GPT-2's spelling of bytes as visible characters.
#pragma once

#include <string>
#include <string_view>

namespace ingot::tasks {

std::string spell_bytes(std::string_view bytes);
// A name with any character from outside that alphabet stands for itself.
std::string bytes_spelt_by(std::string_view name);

}  // namespace ingot::tasks

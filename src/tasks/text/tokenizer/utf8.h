#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ingot::tasks {

struct Character {
  enum class State : uint8_t { kWhole, kUnfinished, kBroken };

  State state = State::kWhole;
  size_t size = 0;  // unless whole, of the longest start that could have been a character
  char32_t code = 0;
};

// Of `text`, which is not empty.
Character first_character(std::string_view text);
// Of valid text, which is not empty.
Character last_character(std::string_view text);
void append_character(std::string& text, char32_t code);

// Where the first byte that is not UTF-8 lies, or npos.
size_t find_invalid_utf8(std::string_view text);
// Removes the start of `bytes` and gives it as valid text, with U+FFFD for what is broken. A last
// character that more bytes could finish stays, unless `is_end`.
std::string take_characters(std::string& bytes, bool is_end);

bool is_white_space(char32_t code);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

}  // namespace ingot::tasks

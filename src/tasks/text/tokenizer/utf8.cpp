#include "tasks/text/tokenizer/utf8.h"

#include <utf8proc.h>

namespace ingot::tasks {

Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {Character::State::kWhole, 1, lead};
  if (lead < 0xc2 || lead > 0xf4) return {Character::State::kBroken, 1};

  const size_t size = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  // The second byte's range rules out long forms, surrogates and what lies beyond U+10FFFF.
  uint8_t low = 0x80;
  uint8_t high = 0xbf;
  if (lead == 0xe0) low = 0xa0;
  if (lead == 0xf0) low = 0x90;
  if (lead == 0xed) high = 0x9f;
  if (lead == 0xf4) high = 0x8f;

  char32_t code = lead & (0x7f >> size);
  for (size_t i = 1; i < size; ++i, low = 0x80, high = 0xbf) {
    if (i == text.size()) return {Character::State::kUnfinished, i};
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte < low || byte > high) return {Character::State::kBroken, i};
    code = code << 6 | (byte & 0x3f);
  }
  return {Character::State::kWhole, size, code};
}

Character last_character(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xc0) == 0x80) --start;
  return first_character(text.substr(start));
}

void append_character(std::string& text, char32_t code) {
  utf8proc_uint8_t bytes[4];
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes);
  text.append(reinterpret_cast<const char*>(bytes), size);
}

size_t find_invalid_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const Character next = first_character(text.substr(at));
    if (next.state != Character::State::kWhole) return at;
    at += next.size;
  }
  return std::string_view::npos;
}

std::string take_characters(std::string& bytes, bool is_end) {
  std::string text;
  size_t at = 0;
  while (at < bytes.size()) {
    const Character next = first_character(std::string_view(bytes).substr(at));
    if (next.state == Character::State::kUnfinished && !is_end) break;
    append_character(text, next.state == Character::State::kWhole ? next.code : U'\ufffd');
    at += next.size;
  }
  bytes.erase(0, at);
  return text;
}

bool is_white_space(char32_t code) {
  constexpr std::u32string_view kOthers = U" \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000";
  return (code >= '\t' && code <= '\r') || (code >= 0x2000 && code <= 0x200a) ||
         kOthers.find(code) != std::u32string_view::npos;
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code)) {
    text.remove_prefix(first_character(text).size);
  }
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_white_space(last_character(text).code)) {
    text.remove_suffix(last_character(text).size);
  }
  return text;
}

}  // namespace ingot::tasks

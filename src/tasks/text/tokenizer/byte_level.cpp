#include "tasks/text/tokenizer/byte_level.h"

#include <array>

#include "tasks/text/tokenizer/utf8.h"

namespace ingot::tasks {
namespace {

// A byte that is visible in Latin-1 is itself, and the others take the codes from 256 in turn.
struct Alphabet {
  constexpr Alphabet() {
    bytes.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool is_visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      codes[byte] = is_visible ? byte : spare++;
      bytes[codes[byte]] = byte;
    }
  }

  std::array<char32_t, 256> codes{};
  std::array<int, 512> bytes{};
};

constexpr Alphabet kAlphabet;

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string name;
  for (const char byte : bytes) append_character(name, kAlphabet.codes[static_cast<uint8_t>(byte)]);
  return name;
}

std::string bytes_spelt_by(std::string_view name) {
  std::string bytes;
  for (std::string_view rest = name; !rest.empty();) {
    const Character next = first_character(rest);
    if (next.code >= kAlphabet.bytes.size() || kAlphabet.bytes[next.code] < 0) {
      return std::string(name);
    }
    bytes += static_cast<char>(kAlphabet.bytes[next.code]);
    rest.remove_prefix(next.size);
  }
  return bytes;
}

}  // namespace ingot::tasks

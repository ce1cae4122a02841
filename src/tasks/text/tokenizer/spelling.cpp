#include "tasks/text/tokenizer/spelling.h"

#include <charconv>
#include <cstdint>

#include "tasks/text/tokenizer/byte_level.h"
#include "tasks/text/tokenizer/pattern.h"

namespace ingot::tasks {
namespace {

// "<0x41>" is the byte 'A'.
std::string fall_back_to_byte(std::string_view name) {
  uint8_t byte = 0;
  const bool is_byte = name.size() == 6 && name.starts_with("<0x") && name.ends_with('>') &&
                       std::from_chars(&name[3], &name[5], byte, 16).ptr == &name[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : std::string(name);
}

auto replacing(std::string_view old, std::string_view with) {
  return [pattern = Pattern::literal(old), with = std::string(with)](std::string_view name) {
    return pattern.replace(name, with);
  };
}

}  // namespace

Spelling::Spelling(const Json& json) {
  if (json) {
    add(json);
  } else {
    steps_.emplace_back([](std::string_view name) { return ' ' + std::string(name); });
    dropped_spaces_ = 1;
  }
}

void Spelling::add(const Json& json) {
  const std::string_view type = json["type"].text();
  if (type == "Sequence") {
    for (const Json& step : json["decoders"].items()) add(step);
  } else if (type == "ByteLevel") {
    steps_.emplace_back(bytes_spelt_by);
    is_fused_ = true;
  } else if (type == "ByteFallback") {
    steps_.emplace_back(fall_back_to_byte);
  } else if (type == "Fuse") {
    is_fused_ = true;
  } else if (type == "Replace" && json["pattern"]["String"] && !is_fused_) {
    steps_.emplace_back(replacing(json["pattern"]["String"].text(), json["content"].text()));
  } else if (type == "Metaspace") {
    steps_.emplace_back(replacing(json["replacement"].text(), " "));
    const bool was_prepended =
        json["add_prefix_space"].flag(true) && json["prepend_scheme"].text("always") != "never";
    if (was_prepended) dropped_spaces_ = SIZE_MAX;
  } else if (type == "Strip" && is_fused_ && json["content"].text() == " " &&
             json["start"].integer() <= 1 && json["stop"].integer() == 0) {
    dropped_spaces_ = json["start"].integer_in(0, 1);
  } else {
    refuse_feature("decoder", type);
  }
}

std::string Spelling::bytes_of(std::string_view name) const {
  std::string bytes(name);
  for (const auto& step : steps_) bytes = step(bytes);
  return bytes;
}

}  // namespace ingot::tasks

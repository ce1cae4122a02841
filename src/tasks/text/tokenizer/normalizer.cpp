#include "tasks/text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <cstdlib>
#include <new>

#include "tasks/text/tokenizer/pattern.h"
#include "tasks/text/tokenizer/utf8.h"

namespace ingot::tasks {
namespace {

std::string to_normal_form(std::string_view text, int options) {
  utf8proc_uint8_t* bytes = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                 static_cast<utf8proc_ssize_t>(text.size()), &bytes,
                                 static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
  if (size < 0) throw std::bad_alloc();  // the text is valid
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)};
}

std::string to_lower_case(std::string_view text) {
  constexpr char32_t kDottedCapitalI = 0x130;  // the one letter whose lower case is two
  std::string result;
  while (!text.empty()) {
    const Character next = first_character(text);
    append_character(result, utf8proc_tolower(static_cast<utf8proc_int32_t>(next.code)));
    if (next.code == kDottedCapitalI) append_character(result, 0x307);
    text.remove_prefix(next.size);
  }
  return result;
}

}  // namespace

void Normalizer::add(const Json& json) {
  if (json.is_null()) return;
  const std::string_view type = json["type"].text();
  if (type == "Sequence") {
    for (const Json& step : json["normalizers"].items()) add(step);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const int options = (type.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                        (type.starts_with("NFK") ? UTF8PROC_COMPAT : 0);
    steps_.emplace_back([options](std::string_view text) { return to_normal_form(text, options); });
  } else if (type == "Lowercase") {
    steps_.emplace_back(to_lower_case);
  } else if (type == "Prepend") {
    steps_.emplace_back([start = std::string(json["prepend"].text())](std::string_view text) {
      return start + std::string(text);
    });
  } else if (type == "Replace") {
    steps_.emplace_back([pattern = Pattern::read(json["pattern"]),
                         with = std::string(json["content"].text())](std::string_view text) {
      return pattern.replace(text, with);
    });
  } else if (type == "Strip") {
    steps_.emplace_back([left = json["strip_left"].flag(),
                         right = json["strip_right"].flag()](std::string_view text) {
      if (left) text = without_leading_space(text);
      return std::string(right ? without_trailing_space(text) : text);
    });
  } else {
    refuse_feature("normalizer", type);
  }
}

std::string Normalizer::operator()(std::string_view text) const {
  std::string result(text);
  for (const auto& step : steps_) {
    if (!result.empty()) result = step(result);
  }
  return result;
}

}  // namespace ingot::tasks

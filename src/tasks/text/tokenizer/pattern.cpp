#include "tasks/text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#define PCRE2_STATIC
#include <pcre2.h>

#include <new>

#include "tasks/common/error.h"
#include "tasks/text/tokenizer/utf8.h"

namespace ingot::tasks {
namespace {

// Hugging Face matches with Oniguruma, whose \s, unlike PCRE2's, leaves out U+180E.
std::string in_pcre_dialect(std::string_view source) {
  std::string result;
  for (size_t at = 0; at < source.size();) {
    const std::string_view next = source.substr(at, source[at] == '\\' ? 2 : 1);
    at += next.size();
    if (next == "\\s" || next == "\\S") {
      result += next == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else {
      result += next;
    }
  }
  return result;
}

std::string describe(int error) {
  PCRE2_UCHAR message[160] = {};
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

}  // namespace

struct Pattern::Code {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> compiled{nullptr, pcre2_code_free};
};

void refuse_feature(std::string_view kind, std::string_view name) {
  stop(INGOT_UNSUPPORTED, "the tokenizer uses the {} '{}', which Ingot lacks", kind, name);
}

Pattern Pattern::literal(std::string_view text) {
  Pattern pattern;
  pattern.literal_ = text;
  return pattern;
}

Pattern Pattern::regex(std::string_view source) {
  const std::string translated = in_pcre_dialect(source);
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  PCRE2_SIZE place = 0;
  auto code = std::make_shared<Code>();
  code->compiled.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()),
                                     translated.size(), kOptions, &error, &place, nullptr));
  if (code->compiled == nullptr) {
    refuse_feature(fmt::format("regular expression ({})", describe(error)), source);
  }
  Pattern pattern;
  pattern.code_ = std::move(code);
  return pattern;
}

Pattern Pattern::read(const Json& json) {
  return json["Regex"] ? regex(json["Regex"].text()) : literal(json["String"].text());
}

std::vector<Pattern::Part> Pattern::cut(std::string_view text) const {
  std::vector<Part> parts;
  size_t done = 0;
  const auto add_match = [&](size_t start, size_t end) {
    if (start > done) parts.push_back({text.substr(done, start - done), false});
    parts.push_back({text.substr(start, end - start), true});
    done = end;
  };

  if (code_ != nullptr) {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (match == nullptr) throw std::bad_alloc();
    for (size_t from = 0; from < text.size();) {
      const int found =
          pcre2_match(code_->compiled.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                      from, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
      if (found == PCRE2_ERROR_NOMATCH) break;
      if (found < 0) stop(INGOT_BAD_INPUT, "the text cannot be split: {}", describe(found));
      const PCRE2_SIZE* range = pcre2_get_ovector_pointer(match.get());
      add_match(range[0], range[1]);
      from = range[1];
      if (range[0] == range[1] && from < text.size()) {
        from += first_character(text.substr(from)).size;
      }
    }
  } else if (!literal_.empty()) {
    for (size_t at = 0; (at = text.find(literal_, done)) != std::string_view::npos;) {
      add_match(at, at + literal_.size());
    }
  }
  if (done < text.size()) parts.push_back({text.substr(done), false});
  return parts;
}

std::string Pattern::replace(std::string_view text, std::string_view with) const {
  std::string result;
  for (const Part& part : cut(text)) result += part.is_match ? with : part.text;
  return result;
}

}  // namespace ingot::tasks

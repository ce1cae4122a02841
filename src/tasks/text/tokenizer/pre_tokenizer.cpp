#include "tasks/text/tokenizer/pre_tokenizer.h"

#include "tasks/text/tokenizer/byte_level.h"

namespace ingot::tasks {
namespace {

constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Whether a part goes on the end of the one before it, given which of the two are matches.
using Joins = bool (*)(bool previous, bool next);

Joins joins_for(std::string_view behavior) {
  if (behavior == "Isolated" || behavior == "Removed") return [](bool, bool) { return false; };
  if (behavior == "Contiguous") return [](bool previous, bool next) { return previous == next; };
  if (behavior == "MergedWithPrevious") {
    return [](bool previous, bool next) { return !previous && next; };
  }
  if (behavior == "MergedWithNext") {
    return [](bool previous, bool next) { return previous && !next; };
  }
  refuse_feature("way of splitting", behavior);
}

}  // namespace

void PreTokenizer::add(const Json& json) {
  if (json.is_null()) return;
  const std::string_view type = json["type"].text();
  if (type == "Sequence") {
    for (const Json& step : json["pretokenizers"].items()) add(step);
  } else if (type == "Split") {
    add_split(Pattern::read(json["pattern"]), json["behavior"].text(), json["invert"].flag(false));
  } else if (type == "Digits") {
    const bool are_apart = json["individual_digits"].flag(false);
    add_split(Pattern::regex(R"(\p{N})"), are_apart ? "Isolated" : "Contiguous");
  } else if (type == "Punctuation") {
    add_split(Pattern::regex(R"([\p{P}!-/:-@\[-`{-~])"), json["behavior"].text("Isolated"));
  } else if (type == "WhitespaceSplit") {
    add_split(Pattern::regex(R"(\s+)"), "Removed");
  } else if (type == "ByteLevel") {
    add_byte_level(json);
  } else if (type == "Metaspace") {
    add_metaspace(json);
  } else {
    refuse_feature("pre-tokenizer", type);
  }
}

void PreTokenizer::add_split(Pattern pattern, std::string_view behavior, bool is_inverted) {
  steps_.emplace_back([pattern = std::move(pattern), joins = joins_for(behavior),
                       removes = behavior == "Removed",
                       is_inverted](const std::string& word, bool /*is_first*/, Words& result) {
    const size_t before = result.size();
    bool was_match = false;
    for (const Pattern::Part& part : pattern.cut(word)) {
      const bool is_match = part.is_match != is_inverted;
      if (result.size() > before && joins(was_match, is_match)) {
        result.back() += part.text;
      } else {
        // What is removed leaves an empty word, so that the next does not count as the first.
        result.emplace_back(removes && is_match ? std::string_view() : part.text);
      }
      was_match = is_match;
    }
  });
}

void PreTokenizer::add_byte_level(const Json& json) {
  if (json["add_prefix_space"].flag(true)) {
    steps_.emplace_back([](const std::string& word, bool /*is_first*/, Words& result) {
      result.push_back(word.starts_with(' ') ? word : ' ' + word);
    });
  }
  if (json["use_regex"].flag(true)) add_split(Pattern::regex(kGpt2Words), "Isolated");
  steps_.emplace_back([](const std::string& word, bool /*is_first*/, Words& result) {
    result.push_back(spell_bytes(word));
  });
}

void PreTokenizer::add_metaspace(const Json& json) {
  const std::string mark(json["replacement"].text());
  const std::string scheme(
      json["prepend_scheme"].text(json["add_prefix_space"].flag(true) ? "always" : "never"));
  steps_.emplace_back([mark, scheme](const std::string& word, bool is_first, Words& result) {
    const std::string marked = Pattern::literal(" ").replace(word, mark);
    const bool wants_mark = scheme == "always" || (scheme == "first" && is_first);
    result.push_back(wants_mark && !marked.starts_with(mark) ? mark + marked : marked);
  });
  if (json["split"].flag(true)) add_split(Pattern::literal(mark), "MergedWithNext");
}

PreTokenizer::Words PreTokenizer::operator()(std::string_view text, bool is_first) const {
  Words words = {std::string(text)};
  for (const auto& step : steps_) {
    Words result;
    for (size_t i = 0; i < words.size(); ++i) {
      if (!words[i].empty()) {
        step(words[i], is_first && i == 0, result);
      } else if (i == 0) {
        is_first = false;
      }
    }
    words = std::move(result);
  }
  return words;
}

}  // namespace ingot::tasks

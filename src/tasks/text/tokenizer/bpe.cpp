#include "tasks/text/tokenizer/bpe.h"

#include <algorithm>
#include <queue>

#include "tasks/common/error.h"
#include "tasks/text/tokenizer/pattern.h"
#include "tasks/text/tokenizer/utf8.h"

namespace ingot::tasks {
namespace {

uint64_t pair_of(Token left, Token right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

// A merge is ["a", "b"], or "a b" in older files.
std::pair<std::string_view, std::string_view> sides_of(const Json& merge) {
  if (merge.is_list()) {
    const std::vector<Json> sides = merge.items();
    if (sides.size() == 2) return {sides[0].text(), sides[1].text()};
  } else if (const size_t space = merge.text().find(' '); space != std::string_view::npos) {
    return {merge.text().substr(0, space), merge.text().substr(space + 1)};
  }
  merge.reject("a pair of tokens");
}

}  // namespace

Bpe::Bpe(const Json& json, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      fuses_unknown_(json["fuse_unk"].flag(false)),
      takes_whole_words_(json["ignore_merges"].flag(false)) {
  const std::string_view type = json["type"].text(json["merges"] ? "BPE" : "without merges");
  if (type != "BPE") refuse_feature("model", type);
  if (json["dropout"].number(0) != 0) refuse_feature("option", "dropout");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!json[affix].text("").empty()) refuse_feature("option", affix);
  }
  if (json["unk_token"]) unknown_ = vocabulary.find(json["unk_token"].text());
  if (json["byte_fallback"].flag(false)) {
    for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      byte_tokens_[byte] = vocabulary.find(fmt::format("<0x{:02X}>", byte));
    }
  }
  read_merges(json["merges"]);
}

void Bpe::read_merges(const Json& json) {
  const auto token_of = [&](std::string_view name) {
    const std::optional<Token> token = vocabulary_.find(name);
    if (!token) stop(INGOT_BAD_FILE, "the tokenizer merges '{}', which it does not have", name);
    return *token;
  };
  std::string joined;
  for (const Json& merge : json.items()) {
    const auto [left, right] = sides_of(merge);
    joined.assign(left).append(right);
    merges_.push_back({pair_of(token_of(left), token_of(right)),
                       static_cast<uint32_t>(merges_.size()), token_of(joined)});
  }
  // Of a pair that is listed twice, the later one counts.
  std::sort(merges_.begin(), merges_.end(), [](const Merge& a, const Merge& b) {
    return a.pair != b.pair ? a.pair < b.pair : a.rank > b.rank;
  });
}

const Bpe::Merge* Bpe::find_merge(Token left, Token right) const {
  const uint64_t pair = pair_of(left, right);
  const auto found = std::partition_point(merges_.begin(), merges_.end(),
                                          [&](const Merge& merge) { return merge.pair < pair; });
  return found != merges_.end() && found->pair == pair ? &*found : nullptr;
}

Tokens Bpe::characters_of(std::string_view word) const {
  const auto has_token = [&](char byte) {
    return byte_tokens_[static_cast<uint8_t>(byte)].has_value();
  };
  Tokens tokens;
  bool was_unknown = false;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).size);
    word.remove_prefix(character.size());
    const bool joins_previous = std::exchange(was_unknown, false) && fuses_unknown_;
    if (const std::optional<Token> token = vocabulary_.find(character)) {
      tokens.push_back(*token);
    } else if (std::all_of(character.begin(), character.end(), has_token)) {
      for (const char byte : character) {
        tokens.push_back(byte_tokens_[static_cast<uint8_t>(byte)].value_or(0));
      }
    } else if (unknown_) {
      if (!joins_previous) tokens.push_back(*unknown_);
      was_unknown = true;
    }
  }
  return tokens;
}

// A SentencePiece word is the whole text, so the next merge comes from a heap over a linked list.
void Bpe::encode(std::string_view word, Tokens& result) const {
  if (word.empty()) return;
  if (const auto whole = takes_whole_words_ ? vocabulary_.find(word) : std::nullopt) {
    return result.push_back(*whole);
  }
  constexpr Token kMerged = -1;
  Tokens tokens = characters_of(word);
  const size_t count = tokens.size();
  std::vector<size_t> next(count);
  std::vector<size_t> previous(count);

  using Candidate = std::pair<uint32_t, size_t>;  // its rank and its left token's place
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto merge_at = [&](size_t left) {
    const bool has_pair = left < count && tokens[left] != kMerged && next[left] < count;
    return has_pair ? find_merge(tokens[left], tokens[next[left]]) : nullptr;
  };
  const auto consider = [&](size_t left) {
    if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
  };
  for (size_t i = 0; i < count; ++i) {
    next[i] = i + 1;
    previous[i] = i == 0 ? count : i - 1;
    consider(i);
  }

  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // a side has merged since
    tokens[left] = merge->result;
    tokens[next[left]] = kMerged;
    next[left] = next[next[left]];
    if (next[left] < count) previous[next[left]] = left;
    consider(previous[left]);
    consider(left);
  }
  for (size_t i = 0; i < count; i = next[i]) result.push_back(tokens[i]);
}

}  // namespace ingot::tasks

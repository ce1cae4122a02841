#include "tasks/speech/window_decoder.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>

#include "tasks/common/error.h"
#include "tasks/common/scores.h"

namespace ingot::tasks {
namespace {

constexpr float kForbidden = -std::numeric_limits<float>::infinity();

// Separate maxima let the compiler use vectors. This runs over the vocabulary at every step.
float largest(std::span<const float> values) {
  constexpr size_t kLanes = 16;
  float best[kLanes];
  std::ranges::fill(best, kForbidden);
  for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
    for (size_t i = 0; i < kLanes; ++i) best[i] = values[i] > best[i] ? values[i] : best[i];
  }
  for (const float value : values) best[0] = std::max(best[0], value);
  return std::ranges::max(best);
}

float log_sum_exp(std::span<const float> values) {
  const float peak = largest(values);
  if (peak == kForbidden) return peak;
  float sum = 0;
  for (const float value : values) sum += std::exp(value - peak);
  return peak + std::log(sum);
}

}  // namespace

WindowDecoder::WindowDecoder(SpeechModel& model, const SpeechOptions& options)
    : model_(model),
      prefill_(model.runner.method("prefill")),
      decode_(model.runner.method("decode")),
      vocabulary_(model.runner.output_info(decode_, 0).max_shape[0]),
      end_of_text_(read_token(model.settings()["end_of_text"])),
      no_timestamps_(read_token(model.settings()["no_timestamps"])),
      first_timestamp_(no_timestamps_ + 1),
      prompt_{read_token(model.settings()["start"])} {
  const Json& settings = model.settings();
  for (const Json& token : settings["suppressed"].items()) suppressed_.push_back(read_token(token));
  for (const Json& token : settings["suppressed_at_first"].items()) {
    suppressed_at_first_.push_back(read_token(token));
  }
  if (settings["languages"].items().empty()) {
    if (options.translate) stop(INGOT_INVALID_ARGUMENT, "this model cannot translate");
    language_ = "en";
  } else {
    const bool translates = options.translate || settings["always_translates"].flag(false);
    prompt_.insert(prompt_.end(),
                   {0, read_token(settings[translates ? "translate" : "transcribe"])});
  }
  const std::string language(options.language.empty() ? settings["language"].text("")
                                                      : options.language);
  if (!language.empty()) choose_language(language);
}

Token WindowDecoder::read_token(const Json& json) const {
  return static_cast<Token>(json.integer_in(0, std::min<int64_t>(vocabulary_, INT32_MAX) - 1));
}

void WindowDecoder::choose_language(const std::string& name) {
  std::string lower = name;
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  const std::string_view code = model_.settings()["language_codes"][lower].text(lower);
  if (code == language_) return;
  const Json languages = model_.settings()["languages"];
  if (languages[code].is_null()) {
    std::string known = language_;
    for (const Json& each : languages.items())
      known += (known.empty() ? "" : " ") + std::string(each.key());
    stop(INGOT_INVALID_ARGUMENT, "this model has no language '{}'; it has: {}", name, known);
  }
  language_ = code;
  prompt_[1] = read_token(languages[code]);
}

void WindowDecoder::detect_language() {
  step(prompt_[0], 0);
  for (const Json& language : model_.settings()["languages"].items()) {
    const Token token = read_token(language);
    if (!language_.empty() && logits_[token] <= logits_[prompt_[1]]) continue;
    language_ = language.key();
    prompt_[1] = token;
  }
}

void WindowDecoder::step(Token token, size_t position) {
  const int64_t inputs[] = {token, static_cast<int64_t>(position)};
  logits_ = model_.runner.read<float>(model_.runner.call(decode_, {Tensor::view(inputs, {2})})[0]);
  check_scores(logits_);
}

Tokens WindowDecoder::decode(bool with_timestamps) {
  if (language_.empty()) detect_language();
  std::vector<int64_t> prompt(prompt_.begin(), prompt_.end());
  if (!with_timestamps) prompt.push_back(no_timestamps_);
  // The last of the prompt is the first step. The method takes a fixed number of the others, and
  // the steps overwrite what its padding leaves in the cache.
  std::vector<int64_t> padded = prompt;
  padded.resize(3);
  model_.runner.call(prefill_, {Tensor::view(padded.data(), {3})});

  Tokens tokens;
  auto token = static_cast<Token>(prompt.back());
  for (size_t length = prompt.size(), limit = model_.count("context"); length < limit; ++length) {
    step(token, length - 1);
    for (const Token each : suppressed_) logits_[each] = kForbidden;
    if (tokens.empty()) {
      for (const Token each : suppressed_at_first_) logits_[each] = kForbidden;
    }
    if (with_timestamps) apply_timestamp_rules(tokens);
    const float best = largest(logits_);
    if (!std::isfinite(best)) refuse_scores();
    token = static_cast<Token>(std::ranges::find(logits_, best) - logits_.begin());
    if (token == end_of_text_) break;
    tokens.push_back(token);
  }
  return tokens;
}

void WindowDecoder::forbid(int64_t first, int64_t end) {
  end = std::min(end, vocabulary_);
  if (first < end) std::fill(logits_.begin() + first, logits_.begin() + end, kForbidden);
}

// A segment is a timestamp, text and a later timestamp. Time never runs backwards.
void WindowDecoder::apply_timestamp_rules(const Tokens& tokens) {
  logits_[no_timestamps_] = kForbidden;
  if (tokens.empty()) {
    forbid(0, first_timestamp_);
    forbid(first_timestamp_ + model_.count("latest_first_timestamp", 0) + 1, vocabulary_);
    return;
  }
  const bool follows_timestamp = is_timestamp(tokens.back());
  const bool has_closed = follows_timestamp && tokens.size() > 1 && !is_timestamp(tokens.end()[-2]);
  if (has_closed) {
    forbid(0, end_of_text_);
  } else if (follows_timestamp) {
    forbid(first_timestamp_, vocabulary_);
  }
  const Token latest = std::ranges::max(tokens);
  forbid(first_timestamp_, has_closed ? latest : latest + 1);

  // The timestamps share the probability that one is due.
  const std::span<const float> all = logits_;
  if (log_sum_exp(all.subspan(first_timestamp_)) > largest(all.first(first_timestamp_))) {
    forbid(0, first_timestamp_);
  }
}

}  // namespace ingot::tasks

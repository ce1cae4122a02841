#include "tasks/text/generator.h"

#include <cfloat>
#include <chrono>
#include <cmath>

#include "tasks/common/error.h"
#include "tasks/text/tokenizer/utf8.h"
#include "tasks/text/tokenizer/vocabulary.h"

namespace ingot::tasks {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

ingot_generate_options read_defaults(const Json& json) {
  return {.struct_size = sizeof(ingot_generate_options),
          .max_new_tokens = json["max_new_tokens"].integer(512),
          .temperature = json["temperature"].number(0),
          .top_k = json["top_k"].integer(0),
          .top_p = json["top_p"].number(1),
          .repetition_penalty = json["repetition_penalty"].number(1)};
}

Sampling read_sampling(const ingot_generate_options& options) {
  const auto checked = [](const char* name, double value, double low, double high,
                          const char* range) {
    const bool is_within = value >= low && value <= high;
    if (!is_within) stop(INGOT_INVALID_ARGUMENT, "{} must be {}, got {}", name, range, value);
    return static_cast<float>(value);
  };
  checked("top_k", static_cast<double>(options.top_k), 0, FLT_MAX, "0 or more");
  return {checked("temperature", options.temperature, 0, FLT_MAX, "0 or more"), options.top_k,
          checked("top_p", options.top_p, 0, 1, "from 0 to 1"),
          checked("repetition_penalty", options.repetition_penalty, 1e-6, 1e6, "above 0"),
          options.seed};
}

StopStrings read_stop_strings(const ingot_generate_options& options) {
  std::vector<std::string> strings;
  for (size_t i = 0; i < options.stop_count; ++i) {
    const std::string& text =
        strings.emplace_back(required(required(options.stop, "stop")[i], "stop"));
    if (text.empty() || find_invalid_utf8(text) != std::string_view::npos) {
      stop(INGOT_INVALID_ARGUMENT, "a stop string must be UTF-8, and not empty");
    }
  }
  return StopStrings(std::move(strings));
}

float log_probability(std::span<const float> logits, Token token) {
  const float best = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - best);
  return static_cast<float>(logits[token] - best - std::log(total));
}

}  // namespace

Generator::Generator(ingot_model* model)
    : decoder_(model),
      tokenizer_(decoder_.runner().asset("tokenizer")),
      prompter_(decoder_.runner().settings(), tokenizer_, decoder_.sizes()),
      end_tokens_(decoder_.runner().settings()["end_tokens"].integers()),
      defaults_(read_defaults(decoder_.runner().settings()["defaults"])) {
  if (const Json start = decoder_.runner().settings()["start_token"]) {
    start_token_ = read_token(start);
  }
}

ingot_generator_info Generator::info() const {
  return {.struct_size = sizeof(ingot_generator_info),
          .context = decoder_.sizes().context,
          .vocabulary = decoder_.sizes().vocabulary,
          .has_chat_template = prompter_.has_chat_template() ? 1 : 0,
          .takes_images = prompter_.takes_images() ? 1 : 0,
          .takes_audio = prompter_.takes_audio() ? 1 : 0,
          .tokenizer = reinterpret_cast<const ingot_tokenizer*>(&tokenizer_)};
}

ingot_generate_options Generator::defaults() const {
  static std::atomic<uint64_t> calls = 0;
  ingot_generate_options options = defaults_;
  options.seed = std::chrono::system_clock::now().time_since_epoch().count() ^ (++calls << 48);
  return options;
}

template <typename Action>
auto Generator::resetting_on_failure(Action action) {
  try {
    return action();
  } catch (...) {
    reply_.reset();
    decoder_.distrust_cache();
    throw;
  }
}

void Generator::reset() {
  reply_.reset();
  decoder_.forget();
}

Prompt Generator::read_prompt(const ingot_prompt& given) const {
  Prompt prompt = prompter_(given);
  if (prompt.tokens.empty() && start_token_) prompt.tokens = {*start_token_};
  decoder_.check(prompt);
  return prompt;
}

void Generator::start(const ingot_prompt& given, const ingot_generate_options& options) {
  const Clock::time_point began = Clock::now();
  reply_.reset();
  is_cancelled_ = false;
  const Sampling sampling = read_sampling(options);
  StopStrings stop_strings = read_stop_strings(options);
  Prompt prompt = read_prompt(given);

  const size_t room = decoder_.sizes().context - prompt.tokens.size();
  const auto wanted = static_cast<uint64_t>(options.max_new_tokens);  // huge if negative
  TextStream stream(tokenizer_, true, prompt.is_continued);
  stats_ = {.prompt_tokens = prompt.tokens.size(), .prefill_seconds = seconds_since(began)};
  reply_ = {.prompt = std::move(prompt),
            .sampling = sampling,
            .limit = static_cast<size_t>(std::min<uint64_t>(wanted, room)),
            .at_limit = wanted <= room ? INGOT_FINISH_LENGTH : INGOT_FINISH_CONTEXT,
            .ignores_end = options.ignore_end != 0,
            .stream = std::move(stream),
            .stop_strings = std::move(stop_strings)};
}

ingot_piece Generator::next() {
  if (!reply_) stop(INGOT_INVALID_ARGUMENT, "there is no reply under way: start one");
  Reply& reply = *reply_;
  const Clock::time_point began = Clock::now();
  double& seconds = stats_.new_tokens == 0 ? stats_.prefill_seconds : stats_.decode_seconds;
  Token token = -1;
  ingot_finish finish = resetting_on_failure([&] { return advance(reply, token); });

  std::string text = finish == INGOT_FINISH_END ? "" : reply.stream.add(token);
  if (finish != INGOT_NOT_FINISHED) text += reply.stream.finish();
  text_ = reply.stop_strings.add(text);
  if (reply.stop_strings.has_stopped()) finish = INGOT_FINISH_STOP;
  if (finish != INGOT_NOT_FINISHED) {
    text_ += reply.stop_strings.finish();
    reply_.reset();
  }
  seconds += seconds_since(began);
  return {token, finish, text_.c_str(), text_.size()};
}

ingot_finish Generator::advance(Reply& reply, Token& token) {
  if (is_cancelled_) return INGOT_FINISH_CANCELLED;
  if (stats_.new_tokens == 0) {
    decoder_.set_sampling(reply.sampling);
    const std::optional<size_t> reused = decoder_.prefill(reply.prompt, is_cancelled_);
    if (!reused) return INGOT_FINISH_CANCELLED;
    stats_.reused_tokens = *reused;
    if (reply.limit == 0) return reply.at_limit;
  }
  token = decoder_.next(reply.limit - stats_.new_tokens);
  ++stats_.new_tokens;
  if (!reply.ignores_end && std::ranges::count(end_tokens_, token) > 0) return INGOT_FINISH_END;
  return stats_.new_tokens == reply.limit ? reply.at_limit : INGOT_NOT_FINISHED;
}

const Tokens& Generator::tokenize(const ingot_prompt& given) {
  tokenized_ = prompter_(given).tokens;
  return tokenized_;
}

void Generator::logits(const ingot_prompt& given, float* result) {
  reply_.reset();
  const Prompt prompt = read_prompt(given);
  resetting_on_failure([&] {
    decoder_.prefill(prompt, false);
    std::ranges::copy(decoder_.logits(), result);
  });
}

void Generator::score(std::span<const Token> tokens, float* result) {
  reply_.reset();
  decoder_.check({.tokens = {tokens.begin(), tokens.end()}});
  resetting_on_failure([&] {
    decoder_.prefill({.tokens = {tokens[0]}}, false);
    for (size_t i = 1; i < tokens.size(); ++i) {
      if (i > 1) decoder_.feed(tokens[i - 1]);
      result[i - 1] = log_probability(decoder_.logits(), tokens[i]);
    }
  });
}

}  // namespace ingot::tasks

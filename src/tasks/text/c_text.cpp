// The C interface: ingot/text.h.
#include "tasks/common/error.h"
#include "tasks/text/generator.h"

using ingot::tasks::Generator;
using ingot::tasks::guarded;
using ingot::tasks::read_options;
using ingot::tasks::required;
using ingot::tasks::Tokenizer;

namespace {

const Tokenizer& from_c(const ingot_tokenizer* tokenizer) {
  return *reinterpret_cast<const Tokenizer*>(required(tokenizer, "tokenizer"));
}

Generator& from_c(ingot_generator* generator) {
  return *reinterpret_cast<Generator*>(required(generator, "generator"));
}

ingot_prompt read_prompt(const ingot_prompt* prompt) {
  return read_options(required(prompt, "prompt"));
}

template <typename T>
std::span<const T> span_of(const T* values, size_t count, const char* name) {
  return {count == 0 ? values : required(values, name), count};
}

// Writes as much as the caller's release knows of.
template <typename Struct, typename Getter>
void fill(const ingot_generator* generator, Struct* result, Getter get) {
  if (generator == nullptr || result == nullptr) return;
  Struct all = (reinterpret_cast<const Generator*>(generator)->*get)();
  all.struct_size = std::min(result->struct_size, sizeof all);
  std::memcpy(result, &all, all.struct_size);
}

}  // namespace

ingot_status ingot_tokenizer_create(const char* json, size_t bytes, ingot_tokenizer** tokenizer) {
  return guarded([&] {
    *required(tokenizer, "tokenizer") = nullptr;
    *tokenizer = reinterpret_cast<ingot_tokenizer*>(new Tokenizer({required(json, "json"), bytes}));
  });
}

void ingot_tokenizer_release(ingot_tokenizer* tokenizer) {
  delete reinterpret_cast<Tokenizer*>(tokenizer);
}

ingot_status ingot_tokenizer_encode(const ingot_tokenizer* tokenizer, const char* text,
                                    size_t bytes, int add_special, const int32_t** tokens,
                                    size_t* count) {
  thread_local ingot::tasks::Tokens result;
  return guarded([&] {
    result =
        from_c(tokenizer).encode({span_of(text, bytes, "text").data(), bytes}, add_special != 0);
    *required(tokens, "tokens") = result.data();
    *required(count, "count") = result.size();
  });
}

ingot_status ingot_tokenizer_decode(const ingot_tokenizer* tokenizer, const int32_t* tokens,
                                    size_t count, int skip_special, const char** text,
                                    size_t* bytes) {
  thread_local std::string result;
  return guarded([&] {
    result = from_c(tokenizer).decode(span_of(tokens, count, "tokens"), skip_special != 0);
    *required(text, "text") = result.c_str();
    *required(bytes, "bytes") = result.size();
  });
}

ingot_status ingot_generator_create(ingot_model* model, ingot_generator** generator) {
  return guarded([&] {
    *required(generator, "generator") = nullptr;
    *generator = reinterpret_cast<ingot_generator*>(new Generator(model));
  });
}

void ingot_generator_release(ingot_generator* generator) {
  delete reinterpret_cast<Generator*>(generator);
}

void ingot_generator_get_info(const ingot_generator* generator, ingot_generator_info* info) {
  fill(generator, info, &Generator::info);
}

void ingot_generator_get_defaults(const ingot_generator* generator,
                                  ingot_generate_options* options) {
  fill(generator, options, &Generator::defaults);
}

void ingot_generator_get_stats(const ingot_generator* generator, ingot_generate_stats* stats) {
  fill(generator, stats, &Generator::stats);
}

ingot_status ingot_generator_start(ingot_generator* generator, const ingot_prompt* prompt,
                                   const ingot_generate_options* options) {
  return guarded([&] {
    Generator& self = from_c(generator);
    self.start(read_prompt(prompt), read_options(options, self.defaults()));
  });
}

ingot_status ingot_generator_next(ingot_generator* generator, ingot_piece* piece) {
  return guarded([&] {
    required(piece, "piece");
    *piece = from_c(generator).next();
  });
}

void ingot_generator_cancel(ingot_generator* generator) {
  if (generator != nullptr) reinterpret_cast<Generator*>(generator)->cancel();
}

void ingot_generator_reset(ingot_generator* generator) {
  if (generator != nullptr) reinterpret_cast<Generator*>(generator)->reset();
}

ingot_status ingot_generator_tokenize(ingot_generator* generator, const ingot_prompt* prompt,
                                      const int32_t** tokens, size_t* count) {
  return guarded([&] {
    const ingot::tasks::Tokens& result = from_c(generator).tokenize(read_prompt(prompt));
    *required(tokens, "tokens") = result.data();
    *required(count, "count") = result.size();
  });
}

ingot_status ingot_generator_logits(ingot_generator* generator, const ingot_prompt* prompt,
                                    float* logits) {
  return guarded(
      [&] { from_c(generator).logits(read_prompt(prompt), required(logits, "logits")); });
}

ingot_status ingot_generator_score(ingot_generator* generator, const int32_t* tokens, size_t count,
                                   float* log_probabilities) {
  return guarded([&] {
    from_c(generator).score(span_of(tokens, count, "tokens"),
                            required(log_probabilities, "log_probabilities"));
  });
}

// Generates text from C++. Failures throw ingot::Error. ingot/text.h has the details.
//
//   ingot::Generator generator(ingot::Model("llm.ingot"));
//   std::string reply = generator.generate({{"user", "Why is the sky blue?"}});
#ifndef INGOT_TEXT_HPP
#define INGOT_TEXT_HPP

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/ingot.hpp"
#include "ingot/text.h"

namespace ingot {
inline namespace v1 {

struct Message {
  std::string role;
  std::string text;
  std::vector<std::string> image_files = {};
  std::vector<std::string> audio_files = {};
  std::vector<ingot_media> media = {};  // in memory that the caller keeps alive
};

// What is not set is the model's own.
struct GenerateOptions {
  std::optional<int64_t> max_new_tokens;
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> repetition_penalty;
  std::optional<uint64_t> seed;
  std::vector<std::string> stop;
  bool ignore_end = false;
  bool is_raw = false;
};

class Generator {
 public:
  explicit Generator(const Model& model) {
    ingot_generator* generator = nullptr;
    check(ingot_generator_create(model.raw(), &generator));
    handle_.reset(generator);
  }

  // The whole reply. `on_text` gets it piece by piece.
  std::string generate(const std::vector<Message>& conversation,
                       const GenerateOptions& options = {},
                       const std::function<void(std::string_view)>& on_text = {}) {
    start(conversation, options);
    std::string reply;
    for (ingot_piece piece = {}; piece.finish == INGOT_NOT_FINISHED;) {
      piece = next();
      reply.append(piece.text, piece.text_bytes);
      if (on_text && piece.text_bytes > 0) on_text({piece.text, piece.text_bytes});
    }
    return reply;
  }

  void start(const std::vector<Message>& conversation, const GenerateOptions& options = {}) {
    std::vector<std::vector<ingot_media>> media;
    std::vector<ingot_message> messages;
    for (const Message& message : conversation) {
      media.push_back(media_of(message));
      messages.push_back({message.role.c_str(), message.text.c_str(), message.text.size(),
                          media.back().data(), media.back().size()});
    }
    const ingot_prompt prompt = {sizeof prompt,          messages.data(), messages.size(),
                                 options.is_raw ? 1 : 0, nullptr,         0};

    std::vector<const char*> stop;
    stop.reserve(options.stop.size());
    for (const std::string& text : options.stop) stop.push_back(text.c_str());
    ingot_generate_options given = with_defaults(options);
    given.stop = stop.data();
    given.stop_count = stop.size();
    check(ingot_generator_start(raw(), &prompt, &given));
  }

  ingot_piece next() {
    ingot_piece piece;
    check(ingot_generator_next(raw(), &piece));
    return piece;
  }

  void cancel() { ingot_generator_cancel(raw()); }  // from any thread
  void reset() { ingot_generator_reset(raw()); }

  ingot_generator_info info() const { return filled(ingot_generator_get_info); }
  ingot_generate_stats stats() const { return filled(ingot_generator_get_stats); }
  ingot_generator* raw() const { return handle_.get(); }

 private:
  template <typename Struct>
  Struct filled(void (*fill)(const ingot_generator*, Struct*)) const {
    Struct result = {};
    result.struct_size = sizeof result;
    fill(raw(), &result);
    return result;
  }

  static std::vector<ingot_media> media_of(const Message& message) {
    std::vector<ingot_media> media = message.media;
    for (const std::string& path : message.image_files) {
      media.push_back({INGOT_IMAGE_FILE, path.c_str(), 0, 0, 0});
    }
    for (const std::string& path : message.audio_files) {
      media.push_back({INGOT_AUDIO_FILE, path.c_str(), 0, 0, 0});
    }
    return media;
  }

  ingot_generate_options with_defaults(const GenerateOptions& options) const {
    ingot_generate_options all = filled(ingot_generator_get_defaults);
    all.max_new_tokens = options.max_new_tokens.value_or(all.max_new_tokens);
    all.temperature = options.temperature.value_or(all.temperature);
    all.top_k = options.top_k.value_or(all.top_k);
    all.top_p = options.top_p.value_or(all.top_p);
    all.repetition_penalty = options.repetition_penalty.value_or(all.repetition_penalty);
    all.seed = options.seed.value_or(all.seed);
    all.ignore_end = options.ignore_end ? 1 : 0;
    return all;
  }

  std::unique_ptr<ingot_generator, void (*)(ingot_generator*)> handle_{nullptr,
                                                                       ingot_generator_release};
};

}  // namespace v1
}  // namespace ingot

#endif  // INGOT_TEXT_HPP

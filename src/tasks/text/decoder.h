// Drives the methods that python/ingot/_export/decoder.py defines, and knows what their cache
// holds.
#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "tasks/common/runner.h"
#include "tasks/text/prompt.h"
#include "tasks/text/sampler.h"

namespace ingot::tasks {

class Decoder {
 public:
  struct Sizes {
    size_t context = 0;
    size_t vocabulary = 0;
    size_t chunk = 0;       // the most rows in one call of "prefill"
    size_t block_rows = 0;  // zero for a model that takes only text
  };

  explicit Decoder(ingot_model* model);

  const Runner& runner() const { return runner_; }
  const Sizes& sizes() const { return sizes_; }

  // Throws unless the model can read `prompt` and then give a token.
  void check(const Prompt& prompt) const;
  // Reads what the cache lacks of `prompt`, and gives how many tokens it had; nothing if cancelled.
  std::optional<size_t> prefill(const Prompt& prompt, const std::atomic<bool>& is_cancelled);
  void forget();
  // The next `prefill` zeroes it: a NaN in a masked slot passes through spelt-out attention.
  void distrust_cache() { is_cache_spoilt_ = true; }

  // After `prefill`, these draw the reply. Up to `wanted` tokens may be made ahead of their turn.
  void set_sampling(const Sampling& sampling);
  Token next(size_t wanted);

  // After `prefill`, instead: reads `token` rather than a drawn one.
  void feed(Token token);
  // Of the token after the last that `prefill` or `feed` read. Throws if they overflowed.
  std::span<float> logits();

 private:
  size_t reusable(const Prompt& prompt) const;
  void read_chunk(const Prompt& prompt, size_t start, size_t end, const Block* block);
  void write_history(std::span<const Token> tokens, size_t start);
  void step();
  void sample_on_device();
  void extend_on_device(size_t count);
  void extend_on_host();

  Runner runner_;
  Sizes sizes_;
  size_t prefill_;
  size_t decode_;
  size_t sample_;
  size_t encode_ = 0;
  bool blocks_are_two_way_;

  Buffer history_;
  Buffer logits_;
  Buffer embeddings_;  // of the last block
  Buffer controls_;
  Buffer noise_;
  std::vector<float> host_logits_;

  Tokens tokens_;  // as `history_` has them
  std::vector<Block> blocks_;
  size_t cached_ = 0;     // all the tokens, or all but a last one that was drawn
  size_t delivered_ = 0;  // the tokens that the caller has seen
  size_t burst_ = 1;
  bool is_cache_spoilt_ = false;
  Sampling sampling_;
  Sampler sampler_;
};

}  // namespace ingot::tasks

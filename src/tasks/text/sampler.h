// Draws a token from logits, as python/ingot/_export/sampling.py does on a GPU.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tasks/text/tokenizer.h"

namespace ingot::tasks {

struct Sampling {
  float temperature = 0;
  int64_t top_k = 0;
  float top_p = 1;
  float repetition_penalty = 1;
  uint64_t seed = 0;

  bool takes_best() const { return temperature == 0 && repetition_penalty == 1; }
  // In [0, 1). It depends on nothing else, so a GPU can be given every position's beforehand.
  float noise_at(size_t position) const;
};

class Sampler {
 public:
  // Changes `logits`. `history` is all that came before, the prompt included.
  Token draw(std::span<float> logits, std::span<const Token> history, const Sampling& sampling);

 private:
  struct Candidate {
    Token token;
    float weight;
  };

  void penalize(std::span<float> logits, std::span<const Token> history, float penalty);
  float least_of_top(std::span<const float> logits, size_t count);
  float least_weight_of_nucleus(double share);

  Tokens seen_;
  std::vector<float> values_;
  std::vector<Candidate> candidates_;
};

}  // namespace ingot::tasks

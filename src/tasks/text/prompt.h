// What a language model reads: tokens, some runs of which stand for an image or for audio.
#pragma once

#include <cstdint>
#include <vector>

#include "ingot/tensor.hpp"
#include "tasks/text/tokenizer.h"

namespace ingot::tasks {

// One call's worth for the model's "encode" method: an image, or a window of a recording.
struct Block {
  Tensor features;
  size_t start = 0;  // among the prompt's tokens
};

struct Prompt {
  Tokens tokens;
  std::vector<Block> blocks;  // in order
  bool is_continued = false;  // whether the reply goes on with the text, rather than answers it
};

}  // namespace ingot::tasks

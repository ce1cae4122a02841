// A tokenizer.json, and then a text for it after a zero byte.
#include "tasks/text/tokenizer.h"

#include <numeric>

#include "fuzz.h"
#include "ingot/tensor.hpp"

namespace {

using namespace ingot::tasks;

constexpr size_t kMostTokensTried = 64;

void decode_both_ways(const Tokenizer& tokenizer, const Tokens& tokens) {
  TextStream stream(tokenizer);
  std::string pieces;
  for (const Token token : tokens) pieces += stream.add(token);
  pieces += stream.finish();
  ingot::fuzz::require(pieces == tokenizer.decode(tokens), "a stream's pieces to add up");
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  const size_t text = ingot::fuzz::as_text(data, size).find('\0') + 1;
  if (seed % 2 == 0 || text == 0) return ingot::fuzz::mutate_json(data, size, max_size, seed / 2);
  return text == size ? size : text + LLVMFuzzerMutate(data + text, size - text, max_size - text);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input = ingot::fuzz::as_text(data, size);
  const size_t end = std::min(input.find('\0'), size);
  try {
    const Tokenizer tokenizer(input.substr(0, end));
    Tokens first(kMostTokensTried);
    std::iota(first.begin(), first.end(), -1);
    decode_both_ways(tokenizer, first);
    const std::string_view text = input.substr(std::min(end + 1, size));
    decode_both_ways(tokenizer, tokenizer.encode(text, /*add_special=*/true));
  } catch (const ingot::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}

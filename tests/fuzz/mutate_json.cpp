#include <algorithm>
#include <cctype>
#include <random>
#include <vector>

#include "fuzz.h"

namespace ingot::fuzz {
namespace {

struct Tokens {
  std::vector<std::string_view> numbers;
  std::vector<std::string_view> strings;  // the values, and not the keys
};

Tokens scan(std::string_view text) {
  Tokens tokens;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = at + 1;
    if (text[at] == '"') {
      while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
      if (++end < text.size() && text[end] != ':')
        tokens.strings.push_back(text.substr(at, end - at));
    } else if (text[at] == '-' || std::isdigit(static_cast<unsigned char>(text[at])) != 0) {
      end = std::min(text.find_first_not_of("0123456789.e-", end), text.size());
      tokens.numbers.push_back(text.substr(at, end - at));
    }
  }
  return tokens;
}

}  // namespace

size_t mutate_json(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  constexpr std::string_view kNumbers[] = {"0",
                                           "1",
                                           "2",
                                           "3",
                                           "4",
                                           "7",
                                           "-1",
                                           "-2",
                                           "-5",
                                           "13",
                                           "255",
                                           "65536",
                                           "0.5",
                                           "1e300",
                                           "null",
                                           "1, 1",
                                           "2147483648",
                                           "4294967296",
                                           "9223372036854775807",
                                           "-9223372036854775808"};
  std::minstd_rand random(seed);
  const std::string_view text = as_text(data, size);
  const Tokens tokens = scan(text);
  const unsigned choice = random() % 8;
  if (choice == 0 || tokens.numbers.empty() || tokens.strings.empty()) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  const auto pick = [&](const auto& list) { return list[random() % std::size(list)]; };
  const bool is_number = choice < 6;
  const std::string_view old = is_number ? pick(tokens.numbers) : pick(tokens.strings);
  std::string changed(text);
  changed.replace(old.data() - text.data(), old.size(),
                  is_number ? pick(kNumbers) : pick(tokens.strings));
  if (changed.size() > max_size) return size;
  std::copy(changed.begin(), changed.end(), data);
  return changed.size();
}

}  // namespace ingot::fuzz

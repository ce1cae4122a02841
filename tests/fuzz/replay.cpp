// Stands in for libFuzzer in an ordinary build: runs each file, and then a fixed series of
// mutations of it. Usage: fuzz_<target> MUTATIONS FILE...
#include <cstring>
#include <fstream>
#include <iterator>
#include <random>
#include <vector>

#include "fuzz.h"

#pragma weak LLVMFuzzerCustomMutator

namespace {

std::minstd_rand generator;

size_t mutate(std::vector<uint8_t>& bytes) {
  if (&LLVMFuzzerCustomMutator == nullptr) {
    return LLVMFuzzerMutate(bytes.data(), bytes.size(), bytes.size());
  }
  constexpr size_t kRoomToGrow = 64;
  const size_t size = bytes.size();
  bytes.resize(size + kRoomToGrow);
  return LLVMFuzzerCustomMutator(bytes.data(), size, bytes.size(), generator());
}

}  // namespace

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t /*max_size*/) {
  if (size == 0) return 0;
  const size_t place = generator() % size;
  switch (generator() % 8) {
    case 0: return place;
    case 1: data[place] = data[generator() % size]; break;
    case 2: data[place] = generator(); break;
    default: data[place] ^= 1U << generator() % 8;
  }
  return size;
}

int main(int count, char** arguments) {
  ingot::fuzz::require(count > 2, "a number of mutations, and some files");
  const int mutations = std::atoi(arguments[1]);
  for (int index = 2; index < count; ++index) {
    std::ifstream file(arguments[index], std::ios::binary);
    ingot::fuzz::require(file.is_open(), "a file that can be read");
    const std::vector<uint8_t> original(std::istreambuf_iterator<char>(file), {});
    std::fprintf(stderr, "%s\n", arguments[index]);
    LLVMFuzzerTestOneInput(original.data(), original.size());
    generator.seed(1);
    for (int round = 0; round < mutations; ++round) {
      std::vector<uint8_t> bytes = original;
      for (int change = 0; change <= round % 3; ++change) bytes.resize(mutate(bytes));
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    }
  }
  std::printf("%d inputs\n", (count - 2) * (mutations + 1));
}

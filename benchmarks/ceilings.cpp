// Prints the most float32 operations, and then bytes read from memory, that so many threads do in a
// second. ceilings.py builds it for the processor at hand.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

constexpr int kChains = 12;  // enough independent ones to hide the latency
constexpr long kSteps = 4'000'000;
constexpr size_t kMemoryBytes = size_t{1} << 30;  // more than any cache
constexpr int kRounds = 15;

float multiply_and_add(float start) {
  Vector sums[kChains];
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = Vector{} + start * chain;
  for (long step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * start + 1.0F;
  }
  Vector total = {};
  for (const Vector& sum : sums) total += sum;
  return total[0];
}

// In four streams, which keeps more reads in flight than one.
float add_up(const Vector* data, size_t count) {
  const size_t quarter = count / 4;
  Vector total = {};
  for (const Vector* at = data; at < data + quarter; ++at) {
    total += (at[0] + at[quarter]) + (at[2 * quarter] + at[3 * quarter]);
  }
  return total[0];
}

template <typename Work>
double least_seconds(int thread_count, const Work& work) {
  double least = 1e9;
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> threads(thread_count);
    for (int index = 0; index < thread_count; ++index) {
      threads[index] = std::thread([&, index] { [[maybe_unused]] volatile float kept = work(index); });
    }
    for (std::thread& thread : threads) thread.join();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    least = std::min(least, taken.count());
  }
  return least;
}

}  // namespace

int main(int count, char** arguments) {
  const int threads = count > 1 ? std::max(std::atoi(arguments[1]), 1) : 1;
  const double arithmetic =
      least_seconds(threads, [&](int index) { return multiply_and_add(0.5F / (index + 1)); });
  const std::vector<Vector> memory(kMemoryBytes / sizeof(Vector));
  const size_t share = memory.size() / threads;
  const double reading =
      least_seconds(threads, [&](int index) { return add_up(&memory[index * share], share); });
  std::printf("%g %g\n", 2.0 * kLanes * kChains * kSteps * threads / arithmetic,
              kMemoryBytes / reading);
}

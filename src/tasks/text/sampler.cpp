#include "tasks/text/sampler.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "tasks/common/scores.h"

namespace ingot::tasks {
namespace {

// SplitMix64's output function.
uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace

float Sampling::noise_at(size_t position) const {
  const uint64_t bits = scramble(scramble(seed) + (position + 1) * 0x9e3779b97f4a7c15);
  return static_cast<float>(bits >> 40) * 0x1p-24F;
}

Token Sampler::draw(std::span<float> logits, std::span<const Token> history,
                    const Sampling& sampling) {
  if (sampling.repetition_penalty != 1) penalize(logits, history, sampling.repetition_penalty);
  const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  if (!std::isfinite(logits[best])) refuse_scores();
  if (sampling.temperature == 0) return best;

  const float least = least_of_top(logits, sampling.top_k);
  candidates_.clear();
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] < least) continue;
    const float weight = std::exp((logits[token] - logits[best]) / sampling.temperature);
    if (weight > 0) candidates_.push_back({static_cast<Token>(token), weight});
  }
  if (sampling.top_p < 1) {
    const float lightest = least_weight_of_nucleus(sampling.top_p);
    std::erase_if(candidates_, [&](Candidate each) { return each.weight < lightest; });
  }

  double total = 0;
  for (const Candidate each : candidates_) total += each.weight;
  double rest = sampling.noise_at(history.size()) * total;
  for (const Candidate each : candidates_) {
    rest -= each.weight;
    if (rest < 0) return each.token;
  }
  return best;
}

void Sampler::penalize(std::span<float> logits, std::span<const Token> history, float penalty) {
  seen_.assign(history.begin(), history.end());
  std::ranges::sort(seen_);
  seen_.erase(std::unique(seen_.begin(), seen_.end()), seen_.end());
  for (const Token token : seen_) {
    if (static_cast<size_t>(token) >= logits.size()) continue;  // it stands for an image
    logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
}

float Sampler::least_of_top(std::span<const float> logits, size_t count) {
  if (count == 0 || count >= logits.size()) return -INFINITY;
  values_.resize(count);
  std::partial_sort_copy(logits.begin(), logits.end(), values_.begin(), values_.end(),
                         std::greater<>());
  return values_.back();
}

float Sampler::least_weight_of_nucleus(double share) {
  double total = 0;
  for (const Candidate each : candidates_) total += each.weight;
  // Those below this weigh less together than what is cut, so most need no sorting.
  const double negligible = (1 - share) * total / static_cast<double>(candidates_.size());
  values_.clear();
  for (const Candidate each : candidates_) {
    if (each.weight >= negligible) values_.push_back(each.weight);
  }
  std::ranges::sort(values_, std::greater<>());
  double kept = 0;
  for (const float weight : values_) {
    kept += weight;
    if (kept >= share * total) return weight;
  }
  return 0;
}

}  // namespace ingot::tasks

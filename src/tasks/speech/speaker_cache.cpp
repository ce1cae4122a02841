#include "tasks/speech/speaker_cache.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

namespace ingot::tasks {
namespace {

constexpr float kLogTwo = std::numbers::ln2_v<float>;

// The places of the `count` highest scores. The earlier wins a tie.
std::vector<int64_t> best_of(const std::vector<float>& scores, int64_t count) {
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
  order.resize(std::min<size_t>(count, order.size()));
  return order;
}

}  // namespace

SpeakerCache::SpeakerCache(const Json& settings, size_t width, size_t speakers)
    : settings_(settings),
      cache_(width),
      cache_probabilities_(speakers),
      queue_(width),
      silence_sum_(width) {}

Rows SpeakerCache::remembered() const {
  Rows rows = cache_;
  rows.append(queue_.values);
  return rows;
}

void SpeakerCache::update(std::span<const float> embeddings, std::span<const float> probabilities,
                          std::span<const float> remembered_probabilities) {
  Rows queued(cache_probabilities_.width());
  queued.append(remembered_probabilities);
  queued.append(probabilities);
  // Until the first choice is made among them, the cached frames take the latest opinion.
  if (!is_compressed_) {
    cache_probabilities_.values.clear();
    cache_probabilities_.append(queued.rows(0, cache_.count()));
  }
  queued.drop(cache_.count());
  queue_.append(embeddings);

  const int64_t excess = queue_.count() - setting("queue_length");
  if (excess <= 0) return;
  const int64_t moved = std::min(std::max(excess, setting("update_period")), queue_.count());
  note_silence(moved, queued);
  cache_.append(queue_.rows(0, moved));
  cache_probabilities_.append(queued.rows(0, moved));
  queue_.drop(moved);
  if (cache_.count() > setting("length")) compress();
}

void SpeakerCache::note_silence(int64_t frames, const Rows& probabilities) {
  const float threshold = number("silence_threshold");
  for (int64_t frame = 0; frame < frames; ++frame) {
    const std::span<const float> speakers = probabilities.rows(frame, 1);
    if (std::accumulate(speakers.begin(), speakers.end(), 0.0F) >= threshold) continue;
    std::ranges::transform(silence_sum_, queue_.rows(frame, 1), silence_sum_.begin(), std::plus());
    ++silence_count_;
  }
}

// How well each frame shows the speaker, and nobody else.
std::vector<float> SpeakerCache::scores_for(int64_t speaker) const {
  const auto log_of = [floor = number("least_probability")](float probability) {
    return std::log(std::max(probability, floor));
  };
  std::vector<float> scores(cache_.count(), -INFINITY);
  for (int64_t frame = 0; frame < cache_.count(); ++frame) {
    const std::span<const float> speakers = cache_probabilities_.rows(frame, 1);
    const float own = speakers[speaker];
    float all_quiet = 0;
    for (const float probability : speakers) all_quiet += log_of(1 - probability);
    const float score = log_of(own) - log_of(1 - own) + all_quiet + kLogTwo;
    if (own > 0.5F && !std::isnan(score)) scores[frame] = score;
  }
  const auto is_clear = [](float score) { return score > 0; };
  if (std::ranges::count_if(scores, is_clear) >= setting("enough_clear_frames")) {
    std::ranges::replace_if(scores, std::not_fn(is_clear), -INFINITY);
  }
  const float recency_bonus = number("recency_bonus");
  for (int64_t frame = setting("length"); frame < cache_.count(); ++frame) {
    scores[frame] += recency_bonus;
  }
  // These see to it that a speaker who says little still keeps a share.
  for (const int64_t frame : best_of(scores, setting("strong_boosts")))
    scores[frame] += 2 * kLogTwo;
  for (const int64_t frame : best_of(scores, setting("weak_boosts"))) scores[frame] += kLogTwo;
  return scores;
}

// Keeps the best frames, speaker by speaker. Average silence parts them, and fills what is left.
void SpeakerCache::compress() {
  const int64_t frames = cache_.count();
  const int64_t places = frames + setting("silent_frames");
  std::vector<float> scores;
  for (int64_t speaker = 0; speaker < cache_probabilities_.width(); ++speaker) {
    std::vector<float> own = scores_for(speaker);
    own.resize(places, INFINITY);
    scores.insert(scores.end(), own.begin(), own.end());
  }
  std::vector<int64_t> kept = best_of(scores, setting("length"));
  std::erase_if(kept, [&](int64_t place) { return scores[place] == -INFINITY; });
  std::ranges::sort(kept);
  kept.resize(setting("length"), -1);

  std::vector<float> silence;
  silence.reserve(silence_sum_.size());
  for (const double sum : silence_sum_) {
    silence.push_back(static_cast<float>(sum / std::max<int64_t>(silence_count_, 1)));
  }
  const std::vector<float> nobody(cache_probabilities_.width());
  Rows embeddings(cache_.width());
  Rows probabilities(cache_probabilities_.width());
  for (const int64_t place : kept) {
    const bool is_silent = place < 0 || place % places >= frames;
    embeddings.append(is_silent ? silence : cache_.rows(place % places, 1));
    probabilities.append(is_silent ? nobody : cache_probabilities_.rows(place % places, 1));
  }
  cache_ = std::move(embeddings);
  cache_probabilities_ = std::move(probabilities);
  is_compressed_ = true;
}

}  // namespace ingot::tasks

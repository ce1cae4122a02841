// What a streaming diariser remembers: a queue of the latest frames, and before it a cache of those
// that best show each speaker. The cache is in order of arrival, which keeps speakers' numbers.
#pragma once

#include "tasks/speech/listener.h"

namespace ingot::tasks {

class SpeakerCache {
 public:
  SpeakerCache(const Json& settings, size_t width, size_t speakers);

  Rows remembered() const;  // the embeddings of the cache, then of the queue

  // Takes a chunk's embeddings and probabilities, with the probabilities that the same pass gave to
  // the remembered frames.
  void update(std::span<const float> embeddings, std::span<const float> probabilities,
              std::span<const float> remembered_probabilities);

 private:
  void note_silence(int64_t frames, const Rows& probabilities);
  std::vector<float> scores_for(int64_t speaker) const;
  void compress();

  int64_t setting(const char* name) const { return settings_[name].integer_in(0, 1 << 20); }
  float number(const char* name) const { return static_cast<float>(settings_[name].number()); }

  Json settings_;
  Rows cache_;
  Rows cache_probabilities_;
  bool is_compressed_ = false;
  Rows queue_;
  std::vector<double> silence_sum_;
  int64_t silence_count_ = 0;
};

}  // namespace ingot::tasks

// Log-mel features of a stream. They are computed on the host in float32, so that they are the same
// whatever precision and weights the model was compiled with.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tasks/audio/spectrum.h"
#include "tasks/common/json.h"

namespace ingot::audio {

struct LogMelSettings {
  int rate = 16000;
  size_t hop = 160;
  std::vector<float> window;   // as long as the transform
  std::vector<float> filters;  // [bands, window.size() / 2 + 1]
  float preemphasis = 0;
  bool reflects = true;  // at the ends of the recording, which otherwise go on in zeros
  // A feature is scale * ln(max(energy + offset, floor)) + shift.
  float offset = 0;
  float floor = 0;
  float scale = 1;
  float shift = 0;
};

// From what python/ingot/_export/features.py writes.
LogMelSettings read_log_mel_settings(const tasks::Json& json);

// Frame i is centred on sample i * hop, and n samples give n / hop frames.
class LogMel {
 public:
  explicit LogMel(LogMelSettings settings);

  const LogMelSettings& settings() const { return settings_; }
  size_t bands() const { return bands_.size(); }

  // Both append to `features`, which is [frames, bands]. After finish, a new recording begins.
  void push(std::span<const float> samples, std::vector<float>& features);
  void finish(std::vector<float>& features);

 private:
  struct Band {
    size_t first = 0;  // of the frequencies that have weight
    size_t end = 0;
  };

  void pad_start();
  void emit(size_t frames, std::vector<float>& features);
  void emit_group(const float* samples, size_t frames, float* features);
  float feature_of(float energy) const;

  LogMelSettings settings_;
  std::vector<Band> bands_;
  PowerSpectrum spectrum_;
  std::vector<Lanes> windowed_;
  std::vector<Lanes> power_;
  std::vector<float> pending_;  // from the start of the next frame, once padded
  bool is_padded_ = false;
  float previous_ = 0;
  size_t samples_unframed_ = 0;  // from the next frame's centre on
};

// Raises every feature to at least `peak - range`.
void limit_range(std::span<float> features, float peak, float range);
// Gives each band a mean of zero and a deviation of one, over the frames.
void standardize_bands(std::span<float> features, size_t bands);

}  // namespace ingot::audio

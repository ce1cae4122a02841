#include "tasks/audio/log_mel.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ingot/tensor.hpp"

namespace ingot::audio {
namespace {

LogMelSettings checked(LogMelSettings settings) {
  const size_t length = settings.window.size();
  if (length < 2 || length % 2 != 0 || settings.hop < 1 || settings.hop > length / 2 ||
      settings.filters.empty() || settings.filters.size() % (length / 2 + 1) != 0) {
    throw Error(INGOT_BAD_FILE, "the model's window, hop and mel filters do not fit together");
  }
  return settings;
}

}  // namespace

LogMelSettings read_log_mel_settings(const tasks::Json& json) {
  const auto number = [&](const char* name) { return static_cast<float>(json[name].number()); };
  return {.rate = static_cast<int>(json["rate"].integer_in(1000, 768000)),
          .hop = static_cast<size_t>(json["hop"].integer_in(1, INT32_MAX)),
          .window = json["window"].floats(),
          .filters = json["filters"].floats(),
          .preemphasis = number("preemphasis"),
          .reflects = json["reflects"].flag(),
          .offset = number("offset"),
          .floor = number("floor"),
          .scale = number("scale"),
          .shift = number("shift")};
}

LogMel::LogMel(LogMelSettings settings)
    : settings_(checked(std::move(settings))),
      spectrum_(settings_.window.size()),
      windowed_(settings_.window.size()),
      power_(settings_.window.size() / 2 + 1) {
  for (size_t row = 0; row < settings_.filters.size(); row += power_.size()) {
    Band band = {0, power_.size()};
    while (band.first < band.end && settings_.filters[row + band.first] == 0) ++band.first;
    while (band.first < band.end && settings_.filters[row + band.end - 1] == 0) --band.end;
    bands_.push_back(band);
  }
}

void LogMel::push(std::span<const float> samples, std::vector<float>& features) {
  pending_.reserve(pending_.size() + samples.size());
  for (const float sample : samples) {
    pending_.push_back(sample - settings_.preemphasis * previous_);
    previous_ = sample;
  }
  samples_unframed_ += samples.size();
  const size_t length = windowed_.size();
  if (!is_padded_ && pending_.size() > length / 2) pad_start();
  if (pending_.size() >= length) emit((pending_.size() - length) / settings_.hop + 1, features);
}

void LogMel::finish(std::vector<float>& features) {
  const size_t margin = windowed_.size() / 2;
  if (!is_padded_) {
    pending_.resize(margin + 1);
    pad_start();
  }
  const size_t last = pending_.size() - 1;
  for (size_t i = 1; i <= margin; ++i) {
    pending_.push_back(settings_.reflects && i <= last ? pending_[last - i] : 0);
  }
  emit(samples_unframed_ / settings_.hop, features);
  pending_.clear();
  is_padded_ = false;
  previous_ = 0;
  samples_unframed_ = 0;
}

void LogMel::pad_start() {
  const size_t margin = windowed_.size() / 2;
  pending_.insert(pending_.begin(), margin, 0);
  for (size_t i = 1; settings_.reflects && i <= margin; ++i) {
    pending_[margin - i] = pending_[margin + i];
  }
  is_padded_ = true;
}

void LogMel::emit(size_t frames, std::vector<float>& features) {
  const size_t held = features.size();
  features.resize(held + frames * bands());
  for (size_t frame = 0; frame < frames; frame += kFramesAtOnce) {
    emit_group(&pending_[frame * settings_.hop], std::min<size_t>(kFramesAtOnce, frames - frame),
               &features[held + frame * bands()]);
  }
  pending_.erase(pending_.begin(), pending_.begin() + frames * settings_.hop);
  samples_unframed_ -= frames * settings_.hop;
}

void LogMel::emit_group(const float* samples, size_t frames, float* features) {
  const float* end = samples + (frames - 1) * settings_.hop + windowed_.size();
  if (std::all_of(samples, end, [](float sample) { return sample == 0; })) {
    // Short recordings are mostly padding.
    std::fill_n(features, frames * bands(), feature_of(0));
    return;
  }
  for (size_t frame = 0; frame < frames; ++frame) {
    for (size_t i = 0; i < windowed_.size(); ++i) {
      windowed_[i][frame] = samples[frame * settings_.hop + i] * settings_.window[i];
    }
  }
  spectrum_.compute(windowed_, power_);
  for (size_t band = 0; band < bands(); ++band) {
    const float* weights = &settings_.filters[band * power_.size()];
    Lanes energy = {};
    for (size_t k = bands_[band].first; k < bands_[band].end; ++k) energy += power_[k] * weights[k];
    for (size_t frame = 0; frame < frames; ++frame) {
      features[frame * bands() + band] = feature_of(energy[frame]);
    }
  }
}

float LogMel::feature_of(float energy) const {
  return settings_.scale * std::log(std::max(energy + settings_.offset, settings_.floor)) +
         settings_.shift;
}

void limit_range(std::span<float> features, float peak, float range) {
  for (float& feature : features) feature = std::max(feature, peak - range);
}

void standardize_bands(std::span<float> features, size_t bands) {
  constexpr double kEpsilon = 1e-5;
  const size_t frames = features.size() / bands;
  std::vector<double> means(bands);
  std::vector<double> scales(bands);
  const auto for_each_feature = [&](auto action) {
    for (size_t row = 0; row < features.size(); row += bands) {
      for (size_t band = 0; band < bands; ++band) action(features[row + band], band);
    }
  };
  for_each_feature([&](float x, size_t band) { means[band] += x; });
  for (double& mean : means) mean /= frames;
  for_each_feature([&](float x, size_t band) { scales[band] += std::pow(x - means[band], 2); });
  for (double& scale : scales)
    scale = 1 / (std::sqrt(scale / std::max(frames - 1.0, 1.0)) + kEpsilon);
  for_each_feature(
      [&](float& x, size_t band) { x = static_cast<float>((x - means[band]) * scales[band]); });
}

}  // namespace ingot::audio

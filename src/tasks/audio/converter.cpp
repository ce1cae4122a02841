#include "tasks/audio/converter.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ingot/tensor.hpp"

namespace ingot::audio {
namespace {

constexpr int kLowestRate = 1000;
constexpr int kHighestRate = 768000;
constexpr int kMostChannels = 1024;

// Flat to 90% of the lower Nyquist frequency, and 100 dB down from 100% of it.
constexpr double kCutoff = 0.95;
constexpr double kZeroCrossings = 64;
constexpr double kKaiserBeta = 10;
constexpr int64_t kMostPhases = 1024;  // between which the filter is interpolated
constexpr int64_t kLanes = 16;

double bessel_i0(double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; term > 1e-12 * sum; ++k) {
    term *= x * x / (4.0 * k * k);
    sum += term;
  }
  return sum;
}

// Separate sums let the compiler use vectors.
float dot(const float* a, const float* b, int64_t count) {
  float sums[kLanes] = {};
  for (int64_t i = 0; i < count; i += kLanes) {
#pragma GCC unroll 16
    for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::accumulate(sums, sums + kLanes, 0.0F);
}

}  // namespace

std::string problem_with(Format format) {
  if (format.rate < kLowestRate || format.rate > kHighestRate) {
    return "a sample rate must be from 1000 to 768000 Hz, not " + std::to_string(format.rate);
  }
  if (format.channels < 1 || format.channels > kMostChannels) {
    return "there must be from 1 to 1024 channels, not " + std::to_string(format.channels);
  }
  return {};
}

Converter::Converter(Format from, int rate) : channels_(from.channels) {
  for (const Format format : {from, Format{rate, 1}}) {
    const std::string problem = problem_with(format);
    if (!problem.empty()) throw Error(INGOT_INVALID_ARGUMENT, problem);
  }
  up_ = rate / std::gcd(rate, from.rate);
  down_ = from.rate / std::gcd(rate, from.rate);
  if (up_ != down_) design_filter();
}

void Converter::design_filter() {
  const double band = kCutoff * std::min(1.0, static_cast<double>(up_) / down_);
  const double reach = kZeroCrossings / band;
  taps_ = (2 * static_cast<int64_t>(reach + 1) + kLanes - 1) / kLanes * kLanes;
  phases_ = std::min(up_, kMostPhases);
  const int64_t taps_before = taps_ / 2 - 1;
  const double gain = band / bessel_i0(kKaiserBeta);
  for (int64_t phase = 0; phase <= phases_; ++phase) {
    for (int64_t tap = -taps_before; tap < taps_ - taps_before; ++tap) {
      const double distance = tap - static_cast<double>(phase) / phases_;
      const double inside = 1 - distance * distance / (reach * reach);
      const double window = inside > 0 ? bessel_i0(kKaiserBeta * std::sqrt(inside)) : 0;
      const double angle = std::numbers::pi * band * distance;
      const double sinc = angle == 0 ? 1 : std::sin(angle) / angle;
      filter_.push_back(static_cast<float>(gain * window * sinc));
    }
  }
  pending_.assign(taps_before, 0);
}

void Converter::push(std::span<const float> interleaved, std::vector<float>& out) {
  std::vector<float>& mono = filter_.empty() ? out : pending_;
  for (size_t i = 0; i + channels_ <= interleaved.size(); i += channels_) {
    const float* frame = &interleaved[i];
    const float mean = std::accumulate(frame, frame + channels_, 0.0F) / channels_;
    if (!std::isfinite(mean)) throw Error(INGOT_BAD_INPUT, "the audio holds a NaN or an infinity");
    mono.push_back(mean);
  }
  if (!filter_.empty()) resample(out);
}

void Converter::finish(std::vector<float>& out) {
  if (filter_.empty()) return;
  pending_.resize(pending_.size() + taps_ / 2);
  resample(out);
}

void Converter::resample(std::vector<float>& out) {
  size_t first = 0;
  while (first + taps_ <= pending_.size()) {
    const float* row = &filter_[fraction_ * phases_ / up_ * taps_];
    float value = dot(row, &pending_[first], taps_);
    if (const int64_t between = fraction_ * phases_ % up_; between != 0) {
      value += (dot(row + taps_, &pending_[first], taps_) - value) * between / up_;
    }
    out.push_back(value);
    first += (fraction_ + down_) / up_;
    fraction_ = (fraction_ + down_) % up_;
  }
  pending_.erase(pending_.begin(), pending_.begin() + first);
}

}  // namespace ingot::audio

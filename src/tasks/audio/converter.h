// Turns a stream at any rate, with any channels, into one channel at a model's rate.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tasks/audio/reader.h"

namespace ingot::audio {

// Empty if a converter can take the format.
std::string problem_with(Format format);

// Averages the channels, and resamples through a windowed sinc with no delay: n frames become
// ceil(n * rate / from.rate) samples, however they are split among calls.
class Converter {
 public:
  Converter(Format from, int rate);

  // Both append to `out`. A sample that is not finite is an error.
  void push(std::span<const float> interleaved, std::vector<float>& out);
  void finish(std::vector<float>& out);

 private:
  void design_filter();
  void resample(std::vector<float>& out);

  int channels_;
  // Output i lies at input i * down_ / up_.
  int64_t up_ = 1;
  int64_t down_ = 1;
  int64_t taps_ = 0;
  int64_t phases_ = 0;
  std::vector<float> filter_;   // [phases_ + 1, taps_]
  std::vector<float> pending_;  // from the next output's first tap
  int64_t fraction_ = 0;        // of an input, in units of 1 / up_
};

}  // namespace ingot::audio

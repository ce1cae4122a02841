// Even and odd samples are the two parts of a complex signal of half the length, which goes through
// Stockham's mixed-radix transform.
#include "tasks/audio/spectrum.h"

#include <numbers>

namespace ingot::audio {

PowerSpectrum::PowerSpectrum(size_t length)
    : values_(length / 2), spare_(length / 2), terms_(length / 2) {
  for (size_t k = 0; k < length; ++k) {
    roots_.emplace_back(std::polar(1.0, -2 * std::numbers::pi * k / length));
  }
  size_t rest = length / 2;
  for (; rest % 4 == 0; rest /= 4) radices_.push_back(4);
  for (size_t radix = 2; rest > 1; ++radix) {
    for (; rest % radix == 0; rest /= radix) radices_.push_back(radix);
  }
}

void PowerSpectrum::transform_terms(size_t radix, Complex* out, size_t stride) const {
  const Complex* x = terms_.data();
  if (radix == 2) {
    out[0] = x[0] + x[1];
    out[stride] = x[0] - x[1];
  } else if (radix == 4) {
    const Complex turned = (x[1] - x[3]).times_minus_i();
    out[0] = (x[0] + x[2]) + (x[1] + x[3]);
    out[stride] = (x[0] - x[2]) + turned;
    out[2 * stride] = (x[0] + x[2]) - (x[1] + x[3]);
    out[3 * stride] = (x[0] - x[2]) - turned;
  } else {
    const size_t length = roots_.size();
    for (size_t k = 0, step = 0; k < radix; ++k, step += length / radix) {
      Complex sum = x[0];
      for (size_t j = 1, root = step; j < radix; ++j, root += step) {
        if (root >= length) root -= length;
        sum = sum + x[j] * roots_[root];
      }
      out[k * stride] = sum;
    }
  }
}

// Splits each of `stride` interleaved transforms into `radix` shorter ones.
void PowerSpectrum::run_pass(size_t radix, size_t stride) {
  const size_t part = values_.size() / radix;
  for (size_t group = 0; group < part; group += stride) {
    for (size_t offset = 0; offset < stride; ++offset) {
      for (size_t j = 0; j < radix; ++j) terms_[j] = values_[j * part + group + offset];
      Complex* out = &spare_[radix * group + offset];
      transform_terms(radix, out, stride);
      for (size_t k = 1; k < radix; ++k) out[k * stride] = out[k * stride] * roots_[2 * group * k];
    }
  }
  values_.swap(spare_);
}

void PowerSpectrum::compute(std::span<const Lanes> samples, std::span<Lanes> power) {
  const size_t half = values_.size();
  for (size_t i = 0; i < half; ++i) values_[i] = {samples[2 * i], samples[2 * i + 1]};
  size_t stride = 1;
  for (const size_t radix : radices_) {
    run_pass(radix, stride);
    stride *= radix;
  }
  for (size_t k = 0; k <= half; ++k) {
    const Complex forward = values_[k == half ? 0 : k];
    const Complex mirrored = values_[k == 0 ? 0 : half - k].conjugate();
    const Complex twice = (forward + mirrored) + (forward - mirrored).times_minus_i() * roots_[k];
    power[k] = (twice.real * twice.real + twice.imaginary * twice.imaginary) * 0.25F;
  }
}

}  // namespace ingot::audio

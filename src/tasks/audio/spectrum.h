// Power spectra of real frames, of any even length.
#pragma once

#include <complex>
#include <span>
#include <vector>

namespace ingot::audio {

// One value from each of several frames, which are transformed together.
inline constexpr int kFramesAtOnce = 4;
using Lanes = float __attribute__((vector_size(kFramesAtOnce * sizeof(float))));

class PowerSpectrum {
 public:
  explicit PowerSpectrum(size_t length);

  // From `length` samples to the squared magnitudes of length / 2 + 1 frequencies.
  void compute(std::span<const Lanes> samples, std::span<Lanes> power);

 private:
  struct Complex {
    Lanes real;
    Lanes imaginary;

    Complex operator+(Complex z) const { return {real + z.real, imaginary + z.imaginary}; }
    Complex operator-(Complex z) const { return {real - z.real, imaginary - z.imaginary}; }
    Complex operator*(std::complex<float> z) const {
      return {real * z.real() - imaginary * z.imag(), real * z.imag() + imaginary * z.real()};
    }
    Complex times_minus_i() const { return {imaginary, -real}; }
    Complex conjugate() const { return {real, -imaginary}; }
  };

  void run_pass(size_t radix, size_t stride);
  void transform_terms(size_t radix, Complex* out, size_t stride) const;

  std::vector<std::complex<float>> roots_;  // exp(-2 pi i k / length)
  std::vector<size_t> radices_;
  std::vector<Complex> values_;
  std::vector<Complex> spare_;
  std::vector<Complex> terms_;
};

}  // namespace ingot::audio

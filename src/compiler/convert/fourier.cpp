// Fourier transforms, as products with the transform's matrix. At the lengths that models use, such
// as the frames of a spectrogram, a matrix kernel is quick and the result fuses like any other.
#include <numbers>

#include "compiler/convert/complex.h"
#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

constexpr int64_t kLongestTransform = 2048;

enum class Transform : uint8_t { kForward, kInverse, kFromReal, kToReal };
enum class Scaling : uint8_t { kNone, kByRoot, kByLength };  // as the _fft_ operators number them

// [outputs, inputs], holding exp(-2 pi i j k / length), or its conjugate.
Complex matrix(const Tensor& like, const Size& outputs, const Size& inputs, const Size& length,
               bool is_inverse) {
  if (!known_less_equal(length, kLongestTransform)) {
    refuse("Ingot's Fourier transforms take lengths up to {}", kLongestTransform);
  }
  const Tensor products = like.iota(outputs).unsqueeze(1) * like.iota(inputs);
  const Tensor turns =
      apply(ScalarFn::kFmod, products, products.scalar_size(length)).to(DType::kFloat64);
  const Tensor angles =
      turns * ((is_inverse ? 2 : -2) * std::numbers::pi) / turns.scalar_size(length);
  // Exactly zero at half a turn, so that the bins which should be real are.
  const Tensor sines =
      where(turns * 2 == turns.scalar_size(length), 0, angles.apply(ScalarFn::kSin));
  return {angles.apply(ScalarFn::kCos).to(like.dtype()), sines.to(like.dtype())};
}

// Along the last axis, whose entries beyond `length` are dropped; missing ones count as zero.
Complex transform_rows(Complex z, const Size& length, Transform kind, Scaling scaling) {
  const Size half = floor_div(length, 2) + 1;
  const Size inputs = min(z.real.size(-1), kind == Transform::kToReal ? half : length);
  Complex w = matrix(z.real, kind == Transform::kFromReal ? half : length, inputs, length,
                     kind == Transform::kInverse || kind == Transform::kToReal);
  const Tensor count = z.real.scalar_size(length);
  Tensor gain = scaling == Scaling::kNone
                    ? count.scalar(1)
                    : 1 / (scaling == Scaling::kByRoot ? count.sqrt() : count);
  if (kind == Transform::kToReal) {
    // Every bin but the first and the middle one stands for its mirror image too.
    const Tensor bins = z.real.iota(inputs);
    gain = where((bins == 0) | (bins * 2 == bins.scalar_size(length)), gain, gain * 2);
  }
  w = {w.real * gain, w.imaginary * gain};

  const Tensor real = z.real.slice(-1, 0, inputs);
  if (!z.imaginary) return {linear(real, w.real), linear(real, w.imaginary)};
  const Tensor imaginary = z.imaginary.slice(-1, 0, inputs);
  return {linear(real, w.real) - linear(imaginary, w.imaginary),
          linear(real, w.imaginary) + linear(imaginary, w.real)};
}

Complex transform_axis(const Complex& z, int axis, const Size& length, Transform kind,
                       Scaling scaling) {
  const Complex rows = {z.real.move_axis(axis, -1),
                        z.imaginary ? z.imaginary.move_axis(axis, -1) : Tensor()};
  const Complex result = transform_rows(rows, length, kind, scaling);
  return {result.real.move_axis(-1, axis), result.imaginary.move_axis(-1, axis)};
}

// Only the last of the axes is halved by a real transform. A length of -1 means the input's own.
Tensor transform_axes(Call& c, const Ints& axes, Sizes lengths, Transform kind, Scaling scaling) {
  Complex z = Complex::argument(c, 0);
  const int last = static_cast<int>(axes.size()) - 1;
  lengths.resize(axes.size(), -1);
  for (int step = 0; step <= last; ++step) {
    const int i = kind == Transform::kToReal ? step : last - step;
    const bool goes_back = kind == Transform::kInverse || kind == Transform::kToReal;
    const Transform own = i == last ? kind : goes_back ? Transform::kInverse : Transform::kForward;
    const Size size = z.real.size(axes[i]);
    const Size length = lengths[i] != -1            ? lengths[i]
                        : own == Transform::kToReal ? (size - 1) * 2
                                                    : size;
    z = transform_axis(z, z.real.axis(axes[i]), length, own, scaling);
  }
  return kind == Transform::kToReal ? z.real : z.stored();
}

// `kAxisCount` is 0 for the forms that take every axis by default.
template <int kAxisCount>
Tensor fft(Call& c) {
  const auto kind = c.variant<Transform>();
  const bool goes_back = kind == Transform::kInverse || kind == Transform::kToReal;
  const std::string norm = c.text("norm", "backward");
  const Scaling scaling = norm == "ortho"                     ? Scaling::kByRoot
                          : (norm == "backward") == goes_back ? Scaling::kByLength
                                                              : Scaling::kNone;
  const Sizes lengths = c.sizes(kAxisCount == 1 ? "n" : "s");
  const int all =
      lengths.empty() ? Complex::argument(c, 0).real.rank() : static_cast<int>(lengths.size());
  const Ints axes =
      c.has("dim") ? c.integers("dim") : axes_between(kAxisCount > 0 ? -kAxisCount : -all, 0);
  return transform_axes(c, axes, lengths, kind, scaling);
}

Tensor primitive_fft(Call& c) {
  const Ints axes = c.integers("dim");
  Sizes lengths(axes.size(), -1);
  Transform kind = c.flag("onesided") ? Transform::kFromReal : Transform::kForward;
  if (!c.flag("forward", true)) kind = Transform::kInverse;
  if (c.has("last_dim_size")) {
    kind = Transform::kToReal;
    lengths.at(axes.size() - 1) = c.size("last_dim_size");
  }
  return transform_axes(c, axes, lengths, kind, static_cast<Scaling>(c.integer("normalization")));
}

// torch.stft has padded the signal already, if it was asked to centre the frames.
Tensor short_time_fft(Call& c) {
  c.ignore({"return_complex"});
  const Complex signal = Complex::argument(c, 0);
  const Size length = c.size("n_fft");
  const Size width = c.size("win_length", length);
  Complex window =
      c.has("window") ? Complex::argument(c, "window") : Complex{signal.real.full({width}, 1)};
  if (signal.imaginary || window.imaginary) refuse("it takes real signals and windows only");
  const Size margin = floor_div(length - width, 2);
  const Value frames = c.builder().windows(signal.real.value(), -1, length,
                                           c.size("hop_length", floor_div(length, 4)));
  const Tensor windowed = c.wrap(frames) * window.real.pad(0, margin, length - width - margin);
  const Transform kind = c.flag("onesided", true) ? Transform::kFromReal : Transform::kForward;
  const Scaling scaling = c.flag("normalized") ? Scaling::kByRoot : Scaling::kNone;
  return transform_rows({windowed}, length, kind, scaling).stored().transpose(-2, -3);
}

}  // namespace

void add_fourier_converters(ConverterTable& table) {
  constexpr std::pair<const char*, Transform> kTransforms[] = {{"fft_fft", Transform::kForward},
                                                               {"fft_ifft", Transform::kInverse},
                                                               {"fft_rfft", Transform::kFromReal},
                                                               {"fft_irfft", Transform::kToReal}};
  for (const auto& [name, kind] : kTransforms) {
    const auto variant = static_cast<int64_t>(kind);
    table.add_for_complex(Role::kCompute, name, fft<1>, variant);
    table.add_for_complex(Role::kCompute, fmt::format("{}2", name), fft<2>, variant);
    table.add_for_complex(Role::kCompute, fmt::format("{}n", name), fft<0>, variant);
  }
  table.add_for_complex(Role::kCompute, "_fft_r2c _fft_c2r _fft_c2c", primitive_fft);
  table.add_for_complex(Role::kCompute, "stft", short_time_fft);
  table.add("stft", short_time_fft);
}

}  // namespace ingot::frontend

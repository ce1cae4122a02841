#include "backends/cpu/run/fast/winograd.h"

#include "backends/cpu/run/fast/simd/finish.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

// a + factor * b
HWY_INLINE Floats plus(Floats a, float factor, Floats b) {
  return hn::MulAdd(splat(factor), b, a);
}

HWY_INLINE Floats minus(Floats a, float factor, Floats b) {
  return hn::NegMulAdd(splat(factor), b, a);
}

// The transforms along one axis. This one interpolates at 0, 1, -1 and infinity.
struct TwoOutputs {
  static constexpr int kOutputs = 2;
  static constexpr int kPoints = 4;
  static constexpr int kWeights = 4;

  static HWY_INLINE void weights(const Floats* g, Floats* u) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    u[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
    u[3] = g[2];
  }

  static HWY_INLINE void input(const Floats* d, Floats* v) {
    v[0] = d[0] - d[2];
    v[1] = d[2] + d[1];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }

  static HWY_INLINE void output(const Floats* m, Floats* y) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
};

// With a and b nearly reciprocal, interpolating at a, -a, b and -b has rounding errors several
// times smaller than at the usual 1 and 2. The powers of these two are exact.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;

// At 0, a, -a, b, -b and infinity.
struct FourOutputs {
  static constexpr int kOutputs = 4;
  static constexpr int kPoints = 6;
  static constexpr int kWeights = 6;

  static HWY_INLINE void weights(const Floats* g, Floats* u) {
    const Floats even_a = plus(g[0], kA2, g[2]);
    const Floats even_b = plus(g[0], kB2, g[2]);
    const Floats scale_a = splat(1 / (2 * kA2 * (kA2 - kB2)));
    const Floats scale_b = splat(1 / (2 * kB2 * (kB2 - kA2)));
    u[0] = g[0] * splat(1 / (kA2 * kB2));
    u[1] = plus(even_a, kA, g[1]) * scale_a;
    u[2] = minus(even_a, kA, g[1]) * scale_a;
    u[3] = plus(even_b, kB, g[1]) * scale_b;
    u[4] = minus(even_b, kB, g[1]) * scale_b;
    u[5] = g[2];
  }

  static HWY_INLINE void input(const Floats* d, Floats* v) {
    const Floats even_a = minus(d[4], kB2, d[2]);
    const Floats odd_a = minus(d[3], kB2, d[1]);
    const Floats even_b = minus(d[4], kA2, d[2]);
    const Floats odd_b = minus(d[3], kA2, d[1]);
    v[0] = minus(even_a, kA2, minus(d[2], kB2, d[0]));
    v[1] = plus(even_a, kA, odd_a);
    v[2] = minus(even_a, kA, odd_a);
    v[3] = plus(even_b, kB, odd_b);
    v[4] = minus(even_b, kB, odd_b);
    v[5] = minus(minus(d[5], kB2, d[3]), kA2, odd_a);
  }

  static HWY_INLINE void output(const Floats* m, Floats* y) {
    const Floats even_a = m[1] + m[2];
    const Floats odd_a = m[1] - m[2];
    const Floats even_b = m[3] + m[4];
    const Floats odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = plus(odd_a * splat(kA), kB, odd_b);
    y[2] = plus(even_a * splat(kA2), kB2, even_b);
    y[3] = plus(plus(m[5], kA2 * kA, odd_a), kB2 * kB, odd_b);
  }
};

// With a stride of two, the outer taps are a filter of two on the even inputs, interpolated at a,
// -a, b, -b and infinity. The middle tap multiplies the odd inputs as they are.
struct FourOutputsStrideTwo {
  static constexpr int kOutputs = 4;
  static constexpr int kPoints = 9;
  static constexpr int kWeights = 6;

  static HWY_INLINE void weights(const Floats* g, Floats* u) {
    const Floats scale_a = splat(1 / (2 * kA * (kA2 - kB2)));
    const Floats scale_b = splat(1 / (2 * kB * (kB2 - kA2)));
    u[0] = plus(g[0], kA, g[2]) * scale_a;
    u[1] = minus(g[0], kA, g[2]) * hn::Neg(scale_a);
    u[2] = plus(g[0], kB, g[2]) * scale_b;
    u[3] = minus(g[0], kB, g[2]) * hn::Neg(scale_b);
    u[4] = g[2];
    u[5] = g[1];
  }

  static HWY_INLINE void input(const Floats* d, Floats* v) {
    const Floats even_a = minus(d[4], kB2, d[0]);
    const Floats odd_a = minus(d[6], kB2, d[2]);
    const Floats even_b = minus(d[4], kA2, d[0]);
    const Floats odd_b = minus(d[6], kA2, d[2]);
    v[0] = plus(odd_a, kA, even_a);
    v[1] = minus(odd_a, kA, even_a);
    v[2] = plus(odd_b, kB, even_b);
    v[3] = minus(odd_b, kB, even_b);
    v[4] = minus(minus(d[8], kB2, d[4]), kA2, even_a);
    INGOT_UNROLL
    for (int output = 0; output < kOutputs; ++output) v[5 + output] = d[2 * output + 1];
  }

  static HWY_INLINE void output(const Floats* m, Floats* y) {
    const Floats even_a = m[0] + m[1];
    const Floats odd_a = m[0] - m[1];
    const Floats even_b = m[2] + m[3];
    const Floats odd_b = m[2] - m[3];
    y[0] = m[5] + even_a + even_b;
    y[1] = plus(plus(m[6], kA, odd_a), kB, odd_b);
    y[2] = plus(plus(m[7], kA2, even_a), kB2, even_b);
    y[3] = plus(plus(m[8] + m[4], kA2 * kA, odd_a), kB2 * kB, odd_b);
  }
};

using Transform = void (*)(const Floats* from, Floats* to);

// Applies a transform down each column of a square, whose elements `read(row, column)` gives.
// Unrolled, this would keep an address for each of them in memory.
template <Transform kTransform, int kFrom, int kTo, typename Read>
HWY_INLINE void transform_columns(const Read& read, Floats (&rows)[kTo][kFrom]) {
#pragma GCC unroll 1
  for (int column = 0; column < kFrom; ++column) {
    Floats from[kFrom];
    Floats to[kTo];
    INGOT_UNROLL
    for (int row = 0; row < kFrom; ++row) from[row] = read(row, column);
    kTransform(from, to);
    INGOT_UNROLL
    for (int row = 0; row < kTo; ++row) rows[row][column] = to[row];
  }
}

// Applies a transform down the columns and then along the rows, and stores the points.
template <Transform kTransform, int kFrom, int kTo, typename Read>
HWY_INLINE void transform_to_points(const Read& read, float* point, int64_t pitch) {
  Floats rows[kTo][kFrom];
  transform_columns<kTransform>(read, rows);
  for (int row = 0; row < kTo; ++row) {
    Floats to[kTo];
    kTransform(rows[row], to);
    INGOT_UNROLL
    for (int column = 0; column < kTo; ++column, point += pitch) store(to[column], point);
  }
}

template <typename Form>
HWY_FLATTEN void transform_weights(const float* taps, int64_t count, const Points& points) {
  for (int64_t index = 0; index < count; index += kLanes) {
    transform_to_points<Form::weights, 3, Form::kWeights>(
        [&](int row, int column) { return load(taps + (row * 3 + column) * count + index); },
        points.data + index, points.pitch);
  }
}

template <typename Form>
HWY_FLATTEN void transform_input(const float* const* pixels, int64_t channels,
                                 const Points& points) {
  constexpr int kSide = Form::kPoints;
  const auto transform = [&](int64_t channel, int64_t count) {
    transform_to_points<Form::input, kSide, kSide>(
        [&](int row, int column) {
          return load_up_to(pixels[row * kSide + column] + channel, count);
        },
        points.data + channel, points.pitch);
  };
  int64_t channel = 0;
  for (; channel + kLanes <= channels; channel += kLanes) transform(channel, kLanes);
  if (channel < channels) transform(channel, channels % kLanes);
}

template <typename Form>
HWY_INLINE bool transform_output_vector(const Points& points, int64_t channel, int64_t count,
                                        const OutputSquare& square) {
  constexpr int kSide = Form::kPoints;
  Floats rows[Form::kOutputs][kSide];
  transform_columns<Form::output>(
      [&](int row, int column) {
        return load(points.data + (row * kSide + column) * points.pitch + channel);
      },
      rows);

  // With a stride of one, every point has a part in the first row or in the last.
  constexpr int kRowStep = Form::kWeights == kSide ? Form::kOutputs - 1 : 1;
  Floats all = splat(0);
  INGOT_UNROLL
  for (int column = 0; column < kSide; ++column) {
    Floats sum = rows[0][column];
    INGOT_UNROLL
    for (int row = kRowStep; row < Form::kOutputs; row += kRowStep) sum += rows[row][column];
    all += sum;
  }
  if (!hn::AllTrue(kFloats, hn::IsFinite(all))) return false;

  const Floats bias = bias_of(square.finish, channel, count);
  for (int64_t row = 0; row < square.height; ++row) {
    Floats outputs[Form::kOutputs];
    Form::output(rows[row], outputs);
    INGOT_UNROLL
    for (int column = 0; column < Form::kOutputs; ++column) {
      if (column >= square.width) break;
      const int64_t pixel = row * square.image_width + column;
      store_up_to(add_and_activate(outputs[column] + bias, square.finish, pixel, channel, count),
                  square.out + pixel * square.pitch + channel, count);
    }
  }
  return true;
}

template <typename Form>
HWY_FLATTEN int64_t transform_output(const Points& shared_points, int64_t channels,
                                     const OutputSquare& shared_square) {
  // Copies, which no store can be suspected of changing.
  const Points points = shared_points;
  const OutputSquare square = shared_square;
  int64_t channel = 0;
  for (; channel + kLanes <= channels; channel += kLanes) {
    if (!transform_output_vector<Form>(points, channel, kLanes, square)) return channel;
  }
  const bool is_done = channel == channels ||
                       transform_output_vector<Form>(points, channel, channels % kLanes, square);
  return is_done ? channels : channel;
}

template <typename Form>
constexpr WinogradTransforms transforms_of() {
  return {Form::kOutputs,          Form::kPoints,         Form::kWeights,
          transform_weights<Form>, transform_input<Form>, transform_output<Form>};
}

}  // namespace

const WinogradTransforms kWinograd2 = transforms_of<TwoOutputs>();
const WinogradTransforms kWinograd4 = transforms_of<FourOutputs>();
const WinogradTransforms kWinograd4Stride2 = transforms_of<FourOutputsStrideTwo>();

}  // namespace ingot::cpu::INGOT_ISA

#include "backends/cpu/run/fast/depthwise.h"

#include "backends/cpu/run/fast/simd/finish.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

// Neighbouring outputs share their loads. Seven sums and seven weights fit sixteen registers.
constexpr int kPixels = 7;

// A vector of channels of kPixels outputs.
struct Strip {
  int64_t x = 0;
  int64_t channel = 0;
  int64_t count = 0;  // of channels
  Floats sums[kPixels];
};

// Adds one line of the window, loading each pixel once for all the outputs that use it.
template <int kTaps, int kStride, bool kAtEdge>
HWY_INLINE void add_line(const DepthwiseLine& line, const float* image, const float* weights,
                         Strip& strip) {
  Floats taps[kTaps];
  INGOT_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) taps[tap] = load(weights + tap * kLanes);
  const int64_t first = strip.x * kStride - line.pad;
  int64_t offset = first * line.pixel_stride;
  INGOT_UNROLL
  for (int step = 0; step < (kPixels - 1) * kStride + kTaps; ++step, offset += line.pixel_stride) {
    if (kAtEdge && static_cast<uint64_t>(first + step) >= static_cast<uint64_t>(line.image_width)) {
      continue;
    }
    const Floats pixel = load_up_to(image + offset, strip.count);
    INGOT_UNROLL
    for (int output = 0; output < kPixels; ++output) {
      const int tap = step - output * kStride;
      if (tap < 0 || tap >= kTaps) continue;
      strip.sums[output] = hn::MulAdd(pixel, taps[tap], strip.sums[output]);
    }
  }
}

HWY_INLINE void add_any_line(const DepthwiseLine& line, const float* image, const float* weights,
                             Strip& strip) {
  for (int64_t tap = 0; tap < line.taps; ++tap) {
    const Floats weight = load(weights + tap * kLanes);
    int64_t x = strip.x * line.stride + tap * line.dilation - line.pad;
    INGOT_UNROLL
    for (int output = 0; output < kPixels; ++output, x += line.stride) {
      if (static_cast<uint64_t>(x) >= static_cast<uint64_t>(line.image_width)) continue;
      const Floats pixel = load_up_to(image + x * line.pixel_stride, strip.count);
      strip.sums[output] = hn::MulAdd(pixel, weight, strip.sums[output]);
    }
  }
}

// kTaps is zero for a window of any shape.
template <int kTaps, int kStride, bool kAtEdge>
HWY_INLINE void convolve_strip(const DepthwiseLine& line, int64_t x, int64_t channel,
                               int64_t count) {
  Strip strip = {x, channel, count};
  const Floats bias = bias_of(line.finish, channel, count);
  INGOT_UNROLL
  for (int output = 0; output < kPixels; ++output) strip.sums[output] = bias;

  const float* image = line.image + channel;
  const float* weights = line.weights + channel / kLanes * line.weight_stride;
  for (int64_t left = line.lines; left > 0; --left) {
    if constexpr (kTaps == 0) {
      add_any_line(line, image, weights, strip);
    } else {
      add_line<kTaps, kStride, kAtEdge>(line, image, weights, strip);
    }
    image += line.line_stride;
    weights += line.taps * kLanes;
  }

  INGOT_UNROLL
  for (int output = 0; output < kPixels; ++output) {
    if (kAtEdge && x + output >= line.width) break;
    const Floats result =
        add_and_clamp(strip.sums[output], line.finish, x + output, channel, count);
    store_up_to(result, line.out + (x + output) * line.out_pitch + channel, count);
  }
}

template <int kTaps, int kStride>
HWY_NOINLINE void convolve_line(const DepthwiseLine& shared) {
  const DepthwiseLine line = shared;  // which no store can be suspected of changing
  const int64_t whole = line.channels - line.channels % kLanes;
  for (int64_t x = 0; x < line.width; x += kPixels) {
    const bool is_inside = kTaps > 0 && x + kPixels <= line.width && x * kStride >= line.pad &&
                           (x + kPixels - 1) * kStride + kTaps - line.pad <= line.image_width;
    for (int64_t channel = 0; channel < whole; channel += kLanes) {
      if (is_inside) {
        convolve_strip<kTaps, kStride, false>(line, x, channel, kLanes);
      } else {
        convolve_strip<kTaps, kStride, true>(line, x, channel, kLanes);
      }
    }
    if (whole < line.channels) {
      convolve_strip<kTaps, kStride, true>(line, x, whole, line.channels % kLanes);
    }
  }
}

}  // namespace

void convolve_depthwise(const DepthwiseLine& line) {
  if (line.dilation == 1 && line.stride == 1) {
    if (line.taps == 3) return convolve_line<3, 1>(line);
    if (line.taps == 5) return convolve_line<5, 1>(line);
    if (line.taps == 7) return convolve_line<7, 1>(line);
  }
  if (line.dilation == 1 && line.stride == 2) {
    if (line.taps == 3) return convolve_line<3, 2>(line);
    if (line.taps == 5) return convolve_line<5, 2>(line);
  }
  convolve_line<0, 0>(line);
}

}  // namespace ingot::cpu::INGOT_ISA

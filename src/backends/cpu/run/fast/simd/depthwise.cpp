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
  int64_t count = 0;  // of channels, or more than there are lanes
  Floats sums[kPixels];
};

// These two give each output channel the input that it multiplies.
class OwnChannel {
 public:
  HWY_INLINE OwnChannel(const DepthwiseWindow& /*window*/, const Strip& strip, int64_t /*member*/)
      : count_(strip.count) {}

  static HWY_INLINE int64_t members(const DepthwiseWindow& /*window*/) { return 1; }
  static HWY_INLINE int64_t first(const DepthwiseWindow& /*window*/, int64_t channel) {
    return channel;
  }
  HWY_INLINE Floats read(const float* from) const { return load_up_to(from, count_); }

 private:
  int64_t count_;
};

class GroupMember {
 public:
  HWY_INLINE GroupMember(const DepthwiseWindow& window, const Strip& strip, int64_t member)
      : count_(first(window, HWY_MIN(strip.count, kLanes))) {
    const Ints32 groups = hn::ShiftRightSame(hn::Iota(kInts32, 0), window.group_outputs_log2);
    lanes_ = groups * hn::Set(kInts32, window.group_inputs) + hn::Set(kInts32, member);
  }

  static HWY_INLINE int64_t members(const DepthwiseWindow& window) { return window.group_inputs; }
  static HWY_INLINE int64_t first(const DepthwiseWindow& window, int64_t channel) {
    return (channel >> window.group_outputs_log2) * window.group_inputs;
  }
  HWY_INLINE Floats read(const float* from) const {
    return hn::TableLookupLanes(load_up_to(from, count_), hn::IndicesFromVec(kFloats, lanes_));
  }

 private:
  int64_t count_;
  Ints32 lanes_;
};

// Adds one line of the window, loading each pixel once for all the outputs that use it.
template <int kTaps, int kStride, bool kAtEdge, typename Reader>
HWY_INLINE void add_line(const DepthwiseWindow& window, const DepthwiseLine& line,
                         const Reader& reader, const float* image, const float* weights,
                         Strip& strip) {
  Floats taps[kTaps];
  INGOT_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) {
    taps[tap] = load(weights + tap * Reader::members(window) * kLanes);
  }
  const int64_t first = strip.x * kStride - window.along.pad;
  const float* at = image + first * line.pixel_stride;
  INGOT_UNROLL
  for (int step = 0; step < (kPixels - 1) * kStride + kTaps; ++step, at += line.pixel_stride) {
    asm("" : "+r"(at));  // or GCC works out every step's offset ahead, and spills them
    if (kAtEdge && !is_within(first + step, line.image_width)) continue;
    const Floats pixel = reader.read(at);
    INGOT_UNROLL
    for (int output = 0; output < kPixels; ++output) {
      const int tap = step - output * kStride;
      if (tap < 0 || tap >= kTaps) continue;
      strip.sums[output] = hn::MulAdd(pixel, taps[tap], strip.sums[output]);
    }
  }
}

template <typename Reader>
HWY_INLINE void add_any_line(const DepthwiseWindow& window, const DepthwiseLine& line,
                             const Reader& reader, const float* image, const float* weights,
                             Strip& strip) {
  for (int64_t tap = 0; tap < window.along.taps; ++tap) {
    const Floats weight = load(weights + tap * Reader::members(window) * kLanes);
    int64_t x = window.along.source(strip.x, tap);
    INGOT_UNROLL
    for (int output = 0; output < kPixels; ++output, x += window.along.stride) {
      if (!is_within(x, line.image_width)) continue;
      const Floats pixel = reader.read(image + x * line.pixel_stride);
      strip.sums[output] = hn::MulAdd(pixel, weight, strip.sums[output]);
    }
  }
}

HWY_INLINE void write(const DepthwiseLine& line, int64_t pixels, Strip& strip) {
  const Finish& finish = line.finish;
  const auto for_each = [&](const auto& visit) {
    INGOT_UNROLL
    for (int output = 0; output < kPixels; ++output) {
      if (output < pixels) visit(strip.sums[output], strip.x + output);
    }
  };
  if (finish.addend != nullptr) {
    for_each([&](Floats& sum, int64_t x) {
      sum += load_up_to(finish.addend + x * finish.addend_pitch + strip.channel, strip.count);
    });
  }
  if (finish.activation == Activation::kClamp) {
    for_each([&](Floats& sum, int64_t) { sum = clamp(sum, finish.low, finish.high); });
  } else if (finish.activation == Activation::kHardSwish) {
    for_each([&](Floats& sum, int64_t) { sum = hard_swish(sum); });
  }
  const int64_t pitch = line.out_pitch;
  float* out = line.out + strip.x * pitch + strip.channel;
  for_each([&](Floats& sum, int64_t) {
    store_up_to(sum, out, strip.count);
    out += pitch;
  });
}

// Where a strip lies.
enum class Place : uint8_t { kInside, kAtEdge, kCutShort };

// kTaps is zero for a window of any shape. Inlined into its loops, this would have GCC keep dozens
// of addresses up to date in memory.
template <typename Reader, int kTaps, int kStride, Place kPlace>
HWY_NOINLINE HWY_FLATTEN void convolve_strip(const DepthwiseWindow& window,
                                             const DepthwiseLine& line, int64_t x,
                                             int64_t channel) {
  constexpr bool kIsWhole = kPlace != Place::kCutShort;
  Strip strip = {x, channel, kIsWhole ? kLanes : line.channels - channel};
  const Floats bias = bias_of(line.finish, channel, strip.count);
  INGOT_UNROLL
  for (int output = 0; output < kPixels; ++output) strip.sums[output] = bias;

  const int64_t line_weights = (kTaps > 0 ? kTaps : window.along.taps) * Reader::members(window);
  for (int64_t member = 0; member < Reader::members(window); ++member) {
    const Reader reader(window, strip, member);
    const float* weights =
        window.weights + channel * window.line_count * line_weights + member * kLanes;
    for (int64_t index = 0; index < window.line_count; ++index, weights += line_weights * kLanes) {
      if (window.lines[index] == nullptr) continue;
      const float* image = window.lines[index] + Reader::first(window, channel);
      if constexpr (kTaps == 0) {
        add_any_line(window, line, reader, image, weights, strip);
      } else {
        add_line<kTaps, kStride, kPlace != Place::kInside>(window, line, reader, image, weights,
                                                           strip);
      }
    }
  }
  write(line, kIsWhole ? kPixels : line.width - x, strip);
}

template <typename Reader, int kTaps, int kStride>
void convolve_line(const DepthwiseWindow& window, const DepthwiseLine& line) {
  for (int64_t x = 0; x < line.width; x += kPixels) {
    const bool is_inside = kTaps > 0 && window.along.source(x, 0) >= 0 &&
                           window.along.source(x + kPixels - 1, kTaps - 1) < line.image_width;
    const auto whole = is_inside ? convolve_strip<Reader, kTaps, kStride, Place::kInside>
                                 : convolve_strip<Reader, kTaps, kStride, Place::kAtEdge>;
    int64_t channel = 0;
    for (; channel + kLanes <= line.channels && x + kPixels <= line.width; channel += kLanes) {
      whole(window, line, x, channel);
    }
    for (; channel < line.channels; channel += kLanes) {
      convolve_strip<Reader, kTaps, kStride, Place::kCutShort>(window, line, x, channel);
    }
  }
}

}  // namespace

void convolve_depthwise(const DepthwiseWindow& window, const DepthwiseLine& line) {
  const auto is = [&](int taps, int stride) {
    return window.along.taps == taps && window.along.stride == stride && window.along.dilation == 1;
  };
  if (window.group_outputs_log2 > 0) {
    if (is(3, 1)) return convolve_line<GroupMember, 3, 1>(window, line);
    return convolve_line<GroupMember, 0, 0>(window, line);
  }
  if (is(3, 1)) return convolve_line<OwnChannel, 3, 1>(window, line);
  if (is(3, 2)) return convolve_line<OwnChannel, 3, 2>(window, line);
  if (is(5, 1)) return convolve_line<OwnChannel, 5, 1>(window, line);
  if (is(5, 2)) return convolve_line<OwnChannel, 5, 2>(window, line);
  if (is(7, 1)) return convolve_line<OwnChannel, 7, 1>(window, line);
  convolve_line<OwnChannel, 0, 0>(window, line);
}

}  // namespace ingot::cpu::INGOT_ISA

#include "backends/cpu/run/fast/stage_image.h"

#include "backends/cpu/run/simd/vector.h"

namespace ingot::cpu::INGOT_ISA {

void interleave_three(const float* planes, int64_t plane_stride, int64_t count, float* pixels) {
  int64_t pixel = 0;
  for (; pixel + kLanes <= count; pixel += kLanes) {
    const float* first = planes + pixel;
    hn::StoreInterleaved3(load(first), load(first + plane_stride), load(first + 2 * plane_stride),
                          kFloats, pixels + 3 * pixel);
  }
  for (; pixel < count; ++pixel) {
    for (int channel = 0; channel < 3; ++channel) {
      pixels[3 * pixel + channel] = planes[channel * plane_stride + pixel];
    }
  }
}

void interleave_and_pad(const uint16_t* planes, int64_t plane_stride, int64_t count,
                        uint16_t* pixels) {
  const hn::Repartition<uint16_t, FloatTag> halves;
  int64_t pixel = 0;
  for (; pixel + 2 * kLanes <= count; pixel += 2 * kLanes) {
    const auto plane = [&](int channel) {
      return hn::LoadU(halves, planes + channel * plane_stride + pixel);
    };
    hn::StoreInterleaved4(plane(0), plane(1), plane(2), hn::Zero(halves), halves,
                          pixels + 4 * pixel);
  }
  for (; pixel < count; ++pixel) {
    for (int channel = 0; channel < 4; ++channel) {
      pixels[4 * pixel + channel] = channel < 3 ? planes[channel * plane_stride + pixel] : 0;
    }
  }
}

}  // namespace ingot::cpu::INGOT_ISA

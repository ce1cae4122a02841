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

}  // namespace ingot::cpu::INGOT_ISA

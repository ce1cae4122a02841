// Portable conversions of the 16-bit floating-point formats, rounding to nearest even.
#pragma once

#include <bit>
#include <cstdint>

namespace ingot {

inline float bfloat16_to_float(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

inline uint16_t float_to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fc0;
  return static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

inline float float16_to_float(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t shifted = uint32_t{bits & 0x7fffU} << 13;
  if (shifted >= 0x7c00U << 13) return std::bit_cast<float>(sign | shifted | 0x7f800000U);
  if (shifted < 0x0400U << 13) {
    const float subnormal = static_cast<float>(bits & 0x3ffU) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  return std::bit_cast<float>(sign | (shifted + (112U << 23)));
}

inline uint16_t float_to_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t magnitude = bits & 0x7fffffffU;
  uint32_t result = 0;
  if (magnitude > 0x7f800000U) {
    result = 0x7e00;
  } else if (magnitude >= 0x477ff000U) {  // 65520 and above round to infinity
    result = 0x7c00;
  } else if (magnitude < 0x38800000U) {
    // Adding one half leaves the subnormal's bits, rounded by the hardware, at the bottom.
    result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ffU;
  } else {
    result = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  }
  return static_cast<uint16_t>(sign | result);
}

}  // namespace ingot

#pragma once

#include <cstdint>

namespace ingot::cpu {

struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // before

  // Always inlined, as this and the next are used at every instruction set.
  [[gnu::always_inline]] int64_t source(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - pad;
  }
};

[[gnu::always_inline]] constexpr bool is_within(int64_t index, int64_t size) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
}

}  // namespace ingot::cpu

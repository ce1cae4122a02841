// The arithmetic of size programs.
#pragma once

#include <cstdint>

namespace ingot::format {

// Files store the numbers.
enum class SizeFn : uint8_t { kAdd, kMultiply, kFloorDiv, kMod, kMin, kMax };
inline constexpr uint32_t kSizeFnCount = 6;

// False on overflow. Division and remainder are Python's, but dividing by zero gives zero.
inline bool apply(SizeFn fn, int64_t a, int64_t b, int64_t& result) {
  switch (fn) {
    case SizeFn::kAdd: return !__builtin_add_overflow(a, b, &result);
    case SizeFn::kMultiply: return !__builtin_mul_overflow(a, b, &result);
    case SizeFn::kFloorDiv:
      if (b == 0 || b == -1) return !__builtin_mul_overflow(a, b, &result);
      result = a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
      return true;
    case SizeFn::kMod:
      result = b == 0 || b == -1 ? 0 : a % b;
      if (result != 0 && (result < 0) != (b < 0)) result += b;
      return true;
    case SizeFn::kMin: result = a < b ? a : b; return true;
    case SizeFn::kMax: result = a > b ? a : b; return true;
  }
  return false;
}

}  // namespace ingot::format

#include "format/metadata.h"

namespace ingot::format {

int64_t bytes_reached(const TensorView& view, int64_t offset) {
  int64_t count = 1;
  int64_t last = offset;
  bool is_sound = offset >= 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    const int64_t size = view.shape[axis];
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) return -1;
    int64_t span = 0;
    is_sound = is_sound && !__builtin_mul_overflow(size - 1, view.strides[axis], &span) &&
               span >= 0 && !__builtin_add_overflow(last, span, &last);
  }
  if (count == 0) return 0;
  constexpr int64_t kMostElements = INT64_MAX / 16;
  return is_sound && last < kMostElements ? (last + 1) * size_of(view.dtype) : -1;
}

}  // namespace ingot::format

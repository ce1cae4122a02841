#include "runtime/text.h"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "base/dtype.h"

namespace ingot {

Text& Text::add(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(characters_ + length_, sizeof characters_ - length_, format, arguments);
  va_end(arguments);
  length_ += std::strlen(characters_ + length_);
  return *this;
}

Text& Text::add_device(ingot_device device) {
  if (device.kind == INGOT_CPU) return add("cpu");
  if (device.kind == INGOT_CUDA) return add("cuda:%" PRId32, device.index);
  return add("an unknown device of kind %" PRId32, device.kind);
}

Text& Text::add_type(int dtype, int rank, const int64_t* shape, const int64_t* max_shape) {
  const bool is_known = dtype >= 0 && dtype < kDTypeCount;
  add("%s", is_known ? name_of(static_cast<DType>(dtype)) : "an unknown dtype");
  if (rank < 0 || rank > kMaxRank) return add(" of rank %d", rank);
  add(" [");
  for (int axis = 0; axis < rank; ++axis) {
    add("%s%" PRId64, axis > 0 ? ", " : "", shape[axis]);
    if (max_shape == nullptr || max_shape[axis] == shape[axis]) continue;
    if (max_shape[axis] == INT64_MAX) {
      add(" or more");
    } else {
      add("..%" PRId64, max_shape[axis]);
    }
  }
  return add("]");
}

}  // namespace ingot

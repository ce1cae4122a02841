// Builds the longer error messages, without allocating.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ingot/types.h"

namespace ingot {

// What does not fit is cut off.
class Text {
 public:
  Text() { characters_[0] = '\0'; }

  [[gnu::format(printf, 2, 3)]] Text& add(const char* format, ...);
  Text& add_device(ingot_device device);
  // As "float32 [1..32, 3]". Where `max_shape` is null, `shape` is exact.
  Text& add_type(int dtype, int rank, const int64_t* shape, const int64_t* max_shape = nullptr);
  Text& add_type(const ingot_tensor& tensor) {
    return add_type(tensor.dtype, tensor.rank, tensor.shape);
  }

  bool empty() const { return length_ == 0; }
  const char* c_str() const { return characters_; }

 private:
  char characters_[1024];
  size_t length_ = 0;
};

}  // namespace ingot

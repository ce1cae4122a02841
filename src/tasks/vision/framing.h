// Brings a photograph to a model's size, as a transformers image processor does.
#pragma once

#include <array>
#include <optional>

#include "tasks/common/json.h"
#include "tasks/vision/image.h"

namespace ingot::tasks {

class Framing {
 public:
  // From what python/ingot/_export/images.py writes.
  explicit Framing(const Json& json);

  Image operator()(Image image) const;

 private:
  std::optional<std::array<uint8_t, Image::kChannels>> square_fill_;
  int64_t shorter_side_;  // zero: resize to `resized_`
  Extent resized_;
  Extent size_;
  Interpolation interpolation_;
  Rounding rounding_;
};

}  // namespace ingot::tasks

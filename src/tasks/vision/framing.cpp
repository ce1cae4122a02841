#include "tasks/vision/framing.h"

#include <algorithm>

namespace ingot::tasks {
namespace {

constexpr int64_t kLongestSide = 1 << 14;

Extent read_extent(const Json& json) {
  return {json["height"].integer_in(1, kLongestSide), json["width"].integer_in(1, kLongestSide)};
}

Image pad_to_square(const Image& image, const std::array<uint8_t, Image::kChannels>& fill) {
  const auto [height, width] = image.size;
  const int64_t side = std::max(height, width);
  Image result({side, side});
  for (size_t i = 0; i < result.pixels.size(); ++i) result.pixels[i] = fill[i % fill.size()];
  for (int64_t y = 0; y < height; ++y) {
    std::copy_n(image.at(y, 0), width * Image::kChannels,
                result.at(y + (side - height) / 2, (side - width) / 2));
  }
  return result;
}

}  // namespace

Framing::Framing(const Json& json)
    : shorter_side_(json["shorter_side"] ? json["shorter_side"].integer_in(1, kLongestSide) : 0),
      resized_(shorter_side_ == 0 ? read_extent(json["resize"]) : Extent()),
      size_(read_extent(json["size"])),
      interpolation_(json["interpolation"].text() == "bicubic" ? Interpolation::kBicubic
                                                               : Interpolation::kBilinear),
      rounding_(json["rounding"].text() == "torch" ? Rounding::kTorch : Rounding::kPillow) {
  if (const Json fill = json["square_fill"]) {
    square_fill_ = {static_cast<uint8_t>(fill["red"].integer_in(0, 255)),
                    static_cast<uint8_t>(fill["green"].integer_in(0, 255)),
                    static_cast<uint8_t>(fill["blue"].integer_in(0, 255))};
  }
}

Image Framing::operator()(Image image) const {
  if (square_fill_) image = pad_to_square(image, *square_fill_);
  const Extent size = shorter_side_ == 0 ? resized_ : with_shorter_side(image.size, shorter_side_);
  return crop(resize(image, size, interpolation_, rounding_), (size.height - size_.height) / 2,
              (size.width - size_.width) / 2, size_, 0);
}

}  // namespace ingot::tasks

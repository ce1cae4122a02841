// Photographs, read and resized as Pillow and torchvision do it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ingot::tasks {

struct Extent {
  int64_t height = 0;
  int64_t width = 0;
};

// Refuses an empty image, and one too large to be worth allocating.
void check_extent(Extent size);

// Rows of red, green and blue.
struct Image {
  static constexpr int kChannels = 3;

  explicit Image(Extent size, uint8_t fill = 0);

  uint8_t* at(int64_t y, int64_t x) { return &pixels[(y * size.width + x) * kChannels]; }
  const uint8_t* at(int64_t y, int64_t x) const {
    return &pixels[(y * size.width + x) * kChannels];
  }

  Extent size;
  std::vector<uint8_t> pixels;
};

bool is_image(std::string_view file);  // JPEG or PNG
// Upright, by its EXIF orientation. Transparency is dropped.
Image read_image(std::string_view file);

enum class Interpolation : uint8_t { kBilinear, kBicubic };
// Both sum in fixed point: Pillow's weights have 22 bits, and PyTorch's fit an int16.
enum class Rounding : uint8_t { kPillow, kTorch };

Extent with_shorter_side(Extent size, int64_t side);
// Antialiased: when shrinking, the filter widens to take in every pixel.
Image resize(const Image& image, Extent size, Interpolation interpolation,
             Rounding rounding = Rounding::kPillow);
// The window of this size whose corner is at (top, left). What lies outside the image is `fill`.
Image crop(const Image& image, int64_t top, int64_t left, Extent size, uint8_t fill);

}  // namespace ingot::tasks

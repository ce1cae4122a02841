#include "cli/image.h"

#include <algorithm>
#include <cmath>

#include "cli/commands.h"

namespace ingot::cli {
namespace {

double triangle(double x) {
  return std::max(0.0, 1 - std::abs(x));
}

// Keys' cubic, with a = -1/2.
double cubic(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// The run of old pixels that make up one new one.
struct Taps {
  int64_t first = 0;
  std::vector<double> weights;
};

Taps taps_for(int64_t position, int64_t from, int64_t to, Interpolation interpolation) {
  const bool is_cubic = interpolation == Interpolation::kBicubic;
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double widening = std::max(scale, 1.0);
  const double reach = (is_cubic ? 2 : 1) * widening;
  const double centre = (static_cast<double>(position) + 0.5) * scale;

  Taps taps = {std::max<int64_t>(std::llround(centre - reach), 0)};
  double total = 0;
  for (int64_t i = taps.first; i < std::min<int64_t>(std::llround(centre + reach), from); ++i) {
    const double distance = (static_cast<double>(i) + 0.5 - centre) / widening;
    total += taps.weights.emplace_back(is_cubic ? cubic(distance) : triangle(distance));
  }
  for (double& weight : taps.weights) weight /= total;
  return taps;
}

// Resizes each row and makes it a column, so that doing this twice resizes the image.
Image resize_rows_and_transpose(const Image& image, int64_t width, Interpolation interpolation) {
  Image result({width, image.size.height});
  for (int64_t x = 0; x < width; ++x) {
    const Taps taps = taps_for(x, image.size.width, width, interpolation);
    for (int64_t y = 0; y < image.size.height; ++y) {
      for (int channel = 0; channel < Image::kChannels; ++channel) {
        const uint8_t* first = image.at(y, taps.first) + channel;
        double sum = 0;
        for (size_t i = 0; i < taps.weights.size(); ++i) {
          sum += taps.weights[i] * first[i * Image::kChannels];
        }
        result.at(x, y)[channel] = static_cast<uint8_t>(std::clamp(std::round(sum), 0.0, 255.0));
      }
    }
  }
  return result;
}

}  // namespace

Image::Image(Extent size, uint8_t fill) : size(size) {
  constexpr int64_t kMostPixels = int64_t{1} << 28;
  if (size.height < 1 || size.width < 1 || size.height > kMostPixels / size.width) {
    stop(INGOT_BAD_INPUT, "expected an image of 1 to {} pixels, got {} by {}", kMostPixels,
         size.width, size.height);
  }
  pixels.assign(size.height * size.width * kChannels, fill);
}

Image resize(const Image& image, Extent size, Interpolation interpolation) {
  return resize_rows_and_transpose(resize_rows_and_transpose(image, size.width, interpolation),
                                   size.height, interpolation);
}

Image crop(const Image& image, int64_t top, int64_t left, Extent size, uint8_t fill) {
  Image result(size, fill);
  const int64_t first = std::max<int64_t>(left, 0);
  const int64_t count = std::min(left + size.width, image.size.width) - first;
  const int64_t bottom = std::min(top + size.height, image.size.height);
  for (int64_t y = std::max<int64_t>(top, 0); count > 0 && y < bottom; ++y) {
    std::copy_n(image.at(y, first), count * Image::kChannels, result.at(y - top, first - left));
  }
  return result;
}

}  // namespace ingot::cli

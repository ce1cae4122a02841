#include "tasks/vision/image.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tasks/common/error.h"

namespace ingot::tasks {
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

// The taps of a whole axis, in fixed point.
struct Filter {
  Filter(int64_t from, int64_t to, Interpolation interpolation, Rounding rounding) {
    std::vector<Taps> exact;
    double largest = 0;
    for (int64_t position = 0; position < to; ++position) {
      exact.push_back(taps_for(position, from, to, interpolation));
      for (const double weight : exact.back().weights) largest = std::max(largest, weight);
    }
    while (rounding == Rounding::kTorch && std::llround(std::ldexp(largest, bits)) > INT16_MAX) {
      --bits;
    }
    for (const Taps& taps : exact) {
      firsts.push_back(taps.first);
      std::vector<int32_t>& fixed = weights.emplace_back();
      for (const double weight : taps.weights) {
        fixed.push_back(static_cast<int32_t>(std::lround(std::ldexp(weight, bits))));
      }
    }
  }

  uint8_t finish(int32_t sum) const {
    return static_cast<uint8_t>(std::clamp((sum + (1 << (bits - 1))) >> bits, 0, 255));
  }

  int bits = 22;
  std::vector<int64_t> firsts;
  std::vector<std::vector<int32_t>> weights;
};

Image resize_rows(const Image& image, const Filter& filter) {
  Image result({image.size.height, static_cast<int64_t>(filter.firsts.size())});
  for (int64_t y = 0; y < result.size.height; ++y) {
    for (int64_t x = 0; x < result.size.width; ++x) {
      const uint8_t* pixel = image.at(y, filter.firsts[x]);
      int32_t red = 0;
      int32_t green = 0;
      int32_t blue = 0;
      for (const int32_t weight : filter.weights[x]) {
        red += weight * *pixel++;
        green += weight * *pixel++;
        blue += weight * *pixel++;
      }
      std::ranges::copy(std::array{filter.finish(red), filter.finish(green), filter.finish(blue)},
                        result.at(y, x));
    }
  }
  return result;
}

Image resize_columns(const Image& image, const Filter& filter) {
  Image result({static_cast<int64_t>(filter.firsts.size()), image.size.width});
  const size_t length = image.size.width * Image::kChannels;
  std::vector<int32_t> sums;
  for (int64_t y = 0; y < result.size.height; ++y) {
    sums.assign(length, 0);
    const uint8_t* row = image.at(filter.firsts[y], 0);
    for (const int32_t weight : filter.weights[y]) {
      for (int32_t& sum : sums) sum += weight * *row++;
    }
    std::ranges::transform(sums, result.at(y, 0), [&](int32_t sum) { return filter.finish(sum); });
  }
  return result;
}

}  // namespace

void check_extent(Extent size) {
  constexpr int64_t kMostPixels = int64_t{1} << 28;
  if (size.height < 1 || size.width < 1 || size.height > kMostPixels / size.width) {
    stop(INGOT_BAD_INPUT, "expected an image of 1 to {} pixels, got {} by {}", kMostPixels,
         size.width, size.height);
  }
}

Image::Image(Extent size, uint8_t fill) : size(size) {
  check_extent(size);
  pixels.assign(size.height * size.width * kChannels, fill);
}

Extent with_shorter_side(Extent size, int64_t side) {
  if (size.height <= size.width) return {side, size.width * side / size.height};
  return {size.height * side / size.width, side};
}

Image resize(const Image& image, Extent size, Interpolation interpolation, Rounding rounding) {
  check_extent(size);
  const Filter across(image.size.width, size.width, interpolation, rounding);
  const Filter down(image.size.height, size.height, interpolation, rounding);
  // Each pass rounds to bytes, so their order shows. This is how Pillow 13 chooses it.
  const int64_t fewer_rows = image.size.height - size.height;
  const int64_t fewer_columns = image.size.width - size.width;
  if (rounding == Rounding::kPillow && fewer_rows > std::max<int64_t>(2 * fewer_columns, 0)) {
    return resize_rows(resize_columns(image, down), across);
  }
  return resize_columns(resize_rows(image, across), down);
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

}  // namespace ingot::tasks

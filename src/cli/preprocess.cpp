#include "cli/preprocess.h"

#include <algorithm>
#include <cmath>

#include "cli/commands.h"
#include "cli/numbers.h"

namespace ingot::cli {
namespace {

// As torchvision's CenterCrop: a half goes to the even side, and a small image is padded.
int64_t centred_start(int64_t size, int64_t window) {
  return size < window ? (size - window) / 2 : std::llrint(static_cast<double>(size - window) / 2);
}

Image letterbox(const Image& image, Extent frame, const Preprocess& settings) {
  const auto height = static_cast<double>(image.size.height);
  const auto width = static_cast<double>(image.size.width);
  const double scale = std::min(frame.height / height, frame.width / width);
  const Extent fitted = {std::max<int64_t>(std::llrint(height * scale), 1),
                         std::max<int64_t>(std::llrint(width * scale), 1)};
  return crop(resize(image, fitted, settings.interpolation), (fitted.height - frame.height) / 2,
              (fitted.width - frame.width) / 2, frame, settings.fill);
}

Image reshape(Image image, const Preprocess& settings) {
  if (settings.shorter_side) {
    const Extent size = with_shorter_side(image.size, *settings.shorter_side);
    image = resize(image, size, settings.interpolation);
  }
  if (settings.resize) image = resize(image, *settings.resize, settings.interpolation);
  if (const std::optional<Extent> window = settings.crop) {
    image = crop(image, centred_start(image.size.height, window->height),
                 centred_start(image.size.width, window->width), *window, 0);
  }
  return settings.letterbox ? letterbox(image, *settings.letterbox, settings) : image;
}

double luminance(const uint8_t* pixel) {
  return std::round(0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]);
}

}  // namespace

Tensor prepare_image(Image image, const Preprocess& settings, const ingot_tensor_info& input) {
  const auto holds_channels = [&](int axis) {
    const int64_t size = input.max_shape[axis];
    return input.min_shape[axis] == size && (size == 1 || size == Image::kChannels);
  };
  const bool has_rank = input.rank == 3 || input.rank == 4;
  const bool is_planar = has_rank && holds_channels(input.rank - 3);
  const bool has_channels = is_planar || (has_rank && holds_channels(input.rank - 1));
  const bool holds_pixels = is_floating(input.dtype) || input.dtype == INGOT_UINT8;
  if (!has_channels || !holds_pixels) {
    stop(INGOT_BAD_INPUT,
         "input '{}' takes no image: that needs floats or uint8, with 1 or 3 channels just before "
         "or after the height and width",
         input.name);
  }
  image = reshape(std::move(image), settings);
  const auto [height, width] = image.size;
  const int64_t channels = input.max_shape[input.rank - (is_planar ? 3 : 1)];
  Tensor::Shape shape =
      is_planar ? Tensor::Shape{channels, height, width} : Tensor::Shape{height, width, channels};
  if (input.rank == 4) shape.insert(shape.begin(), 1);

  Tensor tensor(static_cast<ingot_dtype>(input.dtype), shape);
  for (int64_t place = 0; place < height * width; ++place) {
    const uint8_t* pixel = &image.pixels[place * Image::kChannels];
    for (int64_t channel = 0; channel < channels; ++channel) {
      double value = channels == 1 ? luminance(pixel) : pixel[channel];
      if (is_floating(input.dtype)) {
        value = (value / 255 - settings.mean[channel]) / settings.deviation[channel];
      }
      set_element(tensor, is_planar ? channel * height * width + place : place * channels + channel,
                  value);
    }
  }
  return tensor;
}

}  // namespace ingot::cli

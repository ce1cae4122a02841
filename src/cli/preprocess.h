// From an image to a model's input. docs/cli.md gives the settings.
#pragma once

#include <array>
#include <optional>

#include "ingot/ingot.hpp"
#include "tasks/vision/image.h"

namespace ingot::cli {

using tasks::Extent;
using tasks::Image;
using tasks::Interpolation;
using tasks::is_image;
using tasks::read_image;

struct Preprocess {
  std::optional<int64_t> shorter_side;
  std::optional<Extent> resize;
  std::optional<Extent> crop;
  std::optional<Extent> letterbox;
  uint8_t fill = 114;
  Interpolation interpolation = Interpolation::kBilinear;
  std::array<double, 3> mean = {0, 0, 0};
  std::array<double, 3> deviation = {1, 1, 1};
};

// Gives a batch of one, in the layout and dtype of `input`.
Tensor prepare_image(Image image, const Preprocess& settings, const ingot_tensor_info& input);

}  // namespace ingot::cli

// Prints the boxes that a detector finds in a JPEG. The model takes [1, 3, H, W] from 0 to 1 and
// gives boxes, scores and classes, with its non-maximum suppression inside it: see add_nms.py.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ingot/ingot.hpp>
#include <memory>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#include <stb_image.h>

namespace {

struct Photo {
  int width = 0;
  int height = 0;
  std::unique_ptr<stbi_uc, void (*)(void*)> pixels = {nullptr, stbi_image_free};

  explicit Photo(const char* path) {
    pixels.reset(stbi_load(path, &width, &height, nullptr, 3));
    if (!pixels) throw std::runtime_error(std::string(path) + ": " + stbi_failure_reason());
  }

  // Between pixels, by bilinear interpolation.
  float sample(float y, float x, int channel) const {
    const auto at = [&](float row, float column) -> float {
      const size_t place = size_t{1} * std::clamp(static_cast<int>(row), 0, height - 1) * width +
                           std::clamp(static_cast<int>(column), 0, width - 1);
      return pixels.get()[place * 3 + channel];
    };
    const float top = std::floor(y);
    const float left = std::floor(x);
    const auto along = [&](float row) {
      return at(row, left) + (x - left) * (at(row, left + 1) - at(row, left));
    };
    return along(top) + (y - top) * (along(top + 1) - along(top));
  }
};

// Where one of the photo's axes lies along the model's.
struct Span {
  int64_t start;
  int64_t length;
  float photo_length;

  Span(int photo, int64_t frame, float scale)
      : length(std::max(std::lrint(photo * scale), 1L)), photo_length(photo) {
    start = (frame - length) / 2;
  }
  float to_photo(float position) const { return (position - start) * photo_length / length; }
  float to_edge(float position) const { return std::clamp(to_photo(position), 0.0F, photo_length); }
};

// The whole photo, undistorted, in the middle of a grey frame.
ingot::Tensor letterbox(const Photo& photo, int64_t height, int64_t width, Span rows,
                        Span columns) {
  ingot::Tensor frame(INGOT_FLOAT32, {1, 3, height, width});
  auto* values = frame.data<float>();
  std::fill_n(values, frame.element_count(), 114.0F / 255);
  for (int channel = 0; channel < 3; ++channel) {
    for (int64_t y = rows.start; y < rows.start + rows.length; ++y) {
      for (int64_t x = columns.start; x < columns.start + columns.length; ++x) {
        const float value = photo.sample(rows.to_photo(y + 0.5F) - 0.5F,
                                         columns.to_photo(x + 0.5F) - 0.5F, channel);
        values[(channel * height + y) * width + x] = value / 255;
      }
    }
  }
  return frame;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("usage: detect MODEL.ingot PHOTO.jpg\n", stderr);
    return 2;
  }
  ingot::Session session{ingot::Model(argv[1])};
  const ingot_tensor_info input = session.model().method().inputs.at(0);
  const int64_t height = input.opt_shape[2];
  const int64_t width = input.opt_shape[3];

  const Photo photo(argv[2]);
  const float scale = std::min(1.0F * height / photo.height, 1.0F * width / photo.width);
  const Span rows(photo.height, height, scale);
  const Span columns(photo.width, width, scale);
  const auto found =
      session.run({letterbox(photo, height, width, rows, columns).to_device(session)});

  const std::vector<float> boxes = found.at(0).to_vector<float>();
  const std::vector<float> scores = found.at(1).to_vector<float>();
  const std::vector<int64_t> classes = found.at(2).to_vector<int64_t>();
  std::puts("class score left top right bottom");
  for (size_t i = 0; i < scores.size(); ++i) {
    std::printf("%d %.4f %.1f %.1f %.1f %.1f\n", static_cast<int>(classes.at(i)), scores[i],
                columns.to_edge(boxes.at(4 * i)), rows.to_edge(boxes.at(4 * i + 1)),
                columns.to_edge(boxes.at(4 * i + 2)), rows.to_edge(boxes.at(4 * i + 3)));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

#include <algorithm>
#include <climits>
#include <memory>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_FAILURE_USERMSG
#define STBI_NO_STDIO
#define STBI_ONLY_PNG
#include <stb_image.h>

#include "tasks/common/error.h"
#include "tasks/vision/image.h"
#include "tasks/vision/jpeg.h"

namespace ingot::tasks {
namespace {

constexpr std::string_view kJpegMagic = "\xff\xd8";
constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1a\n";

// Bytes beyond the end read as zero.
size_t read_number(std::string_view bytes, size_t at, size_t width, bool is_big_endian = true) {
  size_t value = 0;
  for (size_t i = 0; i < width && at + width <= bytes.size(); ++i) {
    value = value << 8 | static_cast<uint8_t>(bytes[at + (is_big_endian ? i : width - 1 - i)]);
  }
  return value;
}

std::string_view exif_of_jpeg(std::string_view file) {
  constexpr size_t kApp1 = 0xffe1;
  constexpr size_t kStartOfScan = 0xffda;
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  for (size_t at = kJpegMagic.size(); at + 4 <= file.size();
       at += 2 + read_number(file, at + 2, 2)) {
    const size_t marker = read_number(file, at, 2);
    if (marker == kStartOfScan) break;
    const std::string_view contents = file.substr(at + 4, read_number(file, at + 2, 2));
    if (marker == kApp1 && contents.starts_with(kPrefix)) return contents.substr(kPrefix.size());
  }
  return {};
}

std::string_view exif_of_png(std::string_view file) {
  for (size_t at = kPngMagic.size(); at + 8 <= file.size(); at += 12 + read_number(file, at, 4)) {
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, read_number(file, at, 4));
  }
  return {};
}

// From 1, upright, to 8. EXIF data is a TIFF directory of twelve-byte entries.
size_t orientation_in(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x112;
  const auto read = [&](size_t at, size_t width) {
    return read_number(exif, at, width, exif.starts_with("MM"));
  };
  const size_t directory = read(4, 4);
  for (size_t index = 0; index < read(directory, 2); ++index) {
    const size_t entry = directory + 2 + 12 * index;
    const size_t value = read(entry + 8, 2);
    if (read(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

Image turn_upright(const uint8_t* pixels, Extent stored, size_t orientation) {
  const bool swaps_axes = orientation >= 5;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool reverses_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image(swaps_axes ? Extent{stored.width, stored.height} : stored);
  for (int64_t row = 0; row < stored.height; ++row) {
    for (int64_t column = 0; column < stored.width; ++column, pixels += Image::kChannels) {
      const int64_t y = reverses_rows ? stored.height - 1 - row : row;
      const int64_t x = reverses_columns ? stored.width - 1 - column : column;
      std::copy_n(pixels, Image::kChannels, swaps_axes ? image.at(x, y) : image.at(y, x));
    }
  }
  return image;
}

}  // namespace

bool is_image(std::string_view file) {
  return file.starts_with(kJpegMagic) || file.starts_with(kPngMagic);
}

Image read_image(std::string_view file) {
  if (file.starts_with(kJpegMagic)) {
    const Image stored = decode_jpeg(file);
    return turn_upright(stored.pixels.data(), stored.size, orientation_in(exif_of_jpeg(file)));
  }
  const auto header = [&](size_t at) { return static_cast<int64_t>(read_number(file, at, 4)); };
  if (file.size() >= 24 && file.substr(12, 4) == "IHDR") check_extent({header(20), header(16)});
  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                            static_cast<int>(std::min<size_t>(file.size(), INT_MAX)), &width,
                            &height, nullptr, Image::kChannels),
      stbi_image_free);
  if (pixels == nullptr) {
    const char* reason = stbi_failure_reason();
    stop(INGOT_BAD_FILE, "the image cannot be decoded: {}", reason != nullptr ? reason : "damaged");
  }
  return turn_upright(pixels.get(), {height, width}, orientation_in(exif_of_png(file)));
}

}  // namespace ingot::tasks

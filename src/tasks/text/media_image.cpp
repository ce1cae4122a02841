#include <cerrno>
#include <cstdio>
#include <system_error>

#include "tasks/common/error.h"
#include "tasks/text/media.h"
#include "tasks/vision/framing.h"

namespace ingot::tasks {
namespace {

Image decode(std::string_view bytes, std::string_view name) {
  if (!is_image(bytes)) stop(INGOT_BAD_FILE, "{} is not a JPEG or PNG file", name);
  return read_image(bytes);
}

Image read_file(const char* path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path, "rb"), std::fclose);
  std::string bytes;
  char block[1 << 14];
  while (file != nullptr && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block, std::fread(block, 1, sizeof block, file.get()));
    if (!is_image(bytes)) break;
  }
  if (file == nullptr || std::ferror(file.get()) != 0) {
    stop(INGOT_IO_ERROR, "cannot read {}: {}", path, std::generic_category().message(errno));
  }
  return decode(bytes, path);
}

Image read(const ingot_media& media) {
  const auto* data = static_cast<const char*>(media.data);
  if (media.kind == INGOT_IMAGE_FILE) return read_file(data);
  if (media.kind == INGOT_IMAGE_BYTES) return decode({data, media.size}, "the image");

  const int64_t row = int64_t{media.width} * Image::kChannels;
  if (row <= 0 || media.size % row != 0) {
    stop(INGOT_BAD_INPUT, "{} bytes are not whole rows of {} pixels", media.size, media.width);
  }
  Image image({static_cast<int64_t>(media.size / row), media.width});
  std::memcpy(image.pixels.data(), data, media.size);
  return image;
}

}  // namespace

MediaReader image_reader(const Json& settings) {
  return [framing = Framing(settings)](const ingot_media& media, size_t /*most_blocks*/) {
    const Image image = framing(read(media));
    return std::vector{
        Tensor::from_vector(image.pixels, {image.size.height, image.size.width, Image::kChannels})};
  };
}

}  // namespace ingot::tasks

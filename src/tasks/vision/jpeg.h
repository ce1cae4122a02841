// Decodes a JPEG file to the very pixels that libjpeg gives, and so Pillow and torchvision.
#pragma once

#include <string_view>

#include "tasks/vision/image.h"

namespace ingot::tasks {

Image decode_jpeg(std::string_view file);  // as stored, whatever its EXIF orientation

}  // namespace ingot::tasks

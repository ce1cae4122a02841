// A WAV file, a JPEG, or else the EXIF data of a PNG, whose pixels are a library's to decode.
#include <string>
#include <vector>

#include "fuzz.h"
#include "ingot/tensor.hpp"
#include "tasks/audio/reader.h"
#include "tasks/vision/image.h"

namespace {

using namespace ingot;
using namespace std::string_view_literals;

// One grey pixel, up to where another chunk may go.
constexpr std::string_view kPngStart =
    "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\0\0\0\0\x3a\x7e\x9b\x55"
    "\0\0\0\nIDAT\x78\x9c\x63\x60\0\0\0\2\0\1\x48\xaf\xa4\x71"sv;
constexpr std::string_view kPngEnd = "\0\0\0\0IEND\xae\x42\x60\x82"sv;

void read_wav(std::string_view file) {
  const fuzz::MemoryFile on_disk(file);
  try {
    const auto reader = audio::open_recording(on_disk.path());
    size_t total = 0;
    for (std::vector<float> block; reader->read(block);) total += block.size();
    fuzz::require(total <= file.size(), "no more samples than bytes");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
}

// A sound header may ask for gigabytes of pixels, which take seconds to fill.
bool may_be_huge(std::string_view jpeg) {
  for (size_t at = 0; at + 8 < jpeg.size(); ++at) {
    const bool is_frame = jpeg[at] == '\xff' && (jpeg[at + 1] & 0xfc) == 0xc0;
    if (is_frame && (jpeg[at + 5] != 0 || jpeg[at + 7] != 0)) return true;
  }
  return false;
}

void read_jpeg(std::string_view file) {
  try {
    if (!may_be_huge(file)) tasks::read_image(file);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
}

void read_exif(std::string_view exif) {
  std::string file(kPngStart);
  for (const int shift : {24, 16, 8, 0}) file += static_cast<char>(exif.size() >> shift);
  file.append("eXIf").append(exif).append(4, '\0').append(kPngEnd);
  fuzz::require(tasks::read_image(file).pixels.size() == tasks::Image::kChannels, "one pixel");
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file = fuzz::as_text(data, size);
  if (file.starts_with("RIFF") && file.substr(0, 12).ends_with("WAVE")) {
    read_wav(file);
  } else if (file.starts_with("\xff\xd8")) {
    read_jpeg(file);
  } else {
    read_exif(file);
  }
  return 0;
}

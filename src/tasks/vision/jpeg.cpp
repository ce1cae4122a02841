// The standard lets decoders round as they like, and a level here and there changes a model's
// reply. So stb_image reads the coefficients, and the arithmetic from there on is here.
#include "tasks/vision/jpeg.h"

#include <algorithm>
#include <array>
#include <climits>
#include <memory>
#include <span>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_FAILURE_USERMSG
#define STBI_NO_SIMD
#define STBI_NO_STDIO
#define STBI_ONLY_JPEG
#include <stb_image.h>

#include "tasks/common/error.h"

namespace ingot::tasks {
namespace {

uint8_t to_byte(int value) {
  return static_cast<uint8_t>(std::clamp(value, 0, 255));
}

// kCosines[k][x] is frequency k at place x, in 13 bits. They are a unit off here and there, being
// sums of the rounded factors of Loeffler, Ligtenberg and Moschytz's algorithm.
constexpr int16_t kCosines[8][8] = {
    {8192, 8192, 8192, 8192, 8192, 8192, 8192, 8192},
    {11363, 9633, 6437, 2260, -2260, -6437, -9633, -11363},
    {10703, 4433, -4433, -10703, -10703, -4433, 4433, 10703},
    {9633, -2259, -11362, -6436, 6436, 11362, 2259, -9633},
    {8192, -8192, -8192, 8192, 8192, -8192, -8192, 8192},
    {6437, -11362, 2261, 9633, -9633, -2261, 11362, -6437},
    {4433, -10704, 10704, -4433, -4433, 10704, -10704, 4433},
    {2260, -6436, 9633, -11363, 11363, -9633, 6436, -2260},
};

// Down the columns, keeping two bits of fraction, and then along the rows.
void inverse_dct(stbi_uc* samples, int stride, int16_t* coefficients) {
  for (int y = 0; y < 8; ++y, samples += stride) {
    int32_t columns[8] = {};
    for (int k = 0; k < 8; ++k) {
      for (int x = 0; x < 8; ++x) columns[x] += kCosines[k][y] * coefficients[8 * k + x];
    }
    int32_t row[8] = {};
    for (int k = 0; k < 8; ++k) {
      const auto amplitude = static_cast<int16_t>((columns[k] + (1 << 10)) >> 11);
      for (int x = 0; x < 8; ++x) row[x] += amplitude * kCosines[k][x];
    }
    for (int x = 0; x < 8; ++x) samples[x] = to_byte(((row[x] + (1 << 17)) >> 18) + 128);
  }
}

// One component, each of whose samples covers `across` by `down` pixels.
struct Plane {
  const uint8_t* samples;
  int64_t stride;
  Extent size;
  int across;
  int down;

  const uint8_t* row(int64_t y) const {
    return samples + std::clamp<int64_t>(y, 0, size.height - 1) * stride;
  }

  // Doubling weighs the nearer sample three to one, and rounds up and down by turns. Other ratios
  // repeat samples.
  void read_row(int64_t y, std::vector<uint8_t>& result) const {
    const uint8_t* near = row(y / down);
    const bool is_doubled = down <= 2 && (across == 1 ? down == 2 : across == 2 && size.width > 2);
    if (!is_doubled) {
      for (int x = 0; x < std::ssize(result); ++x) result[x] = near[x / across];
      return;
    }

    const bool is_lower = y % 2 == 1;
    const uint8_t* far = row(y / down + (is_lower ? 1 : -1));
    const auto column = [&](int64_t x) { return 3 * near[x] + far[x]; };
    for (int64_t x = 0; x < std::ssize(result); ++x) {
      const int64_t own = x / 2;
      const bool is_right = x % 2 == 1;
      const int64_t other = std::clamp<int64_t>(own + (is_right ? 1 : -1), 0, size.width - 1);
      if (across == 1) {
        result[x] = (column(x) + (is_lower ? 2 : 1)) >> 2;
      } else if (down == 1) {
        result[x] = (3 * near[own] + near[other] + (is_right ? 2 : 1)) >> 2;
      } else {
        result[x] = (3 * column(own) + column(other) + (is_right ? 7 : 8)) >> 4;
      }
    }
  }
};

using Color = std::array<uint8_t, Image::kChannels>;

// JFIF's matrix, in 16 bits.
Color from_luma_and_chroma(Color stored) {
  const int luma = (stored[0] << 16) + (1 << 15);
  const int blue = stored[1] - 128;
  const int red = stored[2] - 128;
  return {to_byte((luma + 91881 * red) >> 16), to_byte((luma - 22554 * blue - 46802 * red) >> 16),
          to_byte((luma + 116130 * blue) >> 16)};
}

Image compose(const stbi__jpeg& jpeg) {
  const int count = jpeg.s->img_n;
  const int transform = jpeg.app14_color_transform;  // Adobe's: 0 is none, 2 is for inks
  const bool is_rgb = jpeg.rgb == 3 || (transform == 0 && jpeg.jfif == 0);
  const bool has_chroma = count == 4 ? transform == 2 : count == 3 && !is_rgb;

  Image image({jpeg.s->img_y, jpeg.s->img_x});
  std::vector<Plane> planes;
  for (const auto& each : std::span(jpeg.img_comp, count)) {
    if (jpeg.img_h_max % each.h != 0 || jpeg.img_v_max % each.v != 0) {
      stop(INGOT_BAD_FILE, "the image cannot be decoded: its samples cover parts of pixels");
    }
    planes.push_back(
        {each.data, each.w2, {each.y, each.x}, jpeg.img_h_max / each.h, jpeg.img_v_max / each.v});
  }
  std::vector rows(count, std::vector<uint8_t>(image.size.width));
  for (int64_t y = 0; y < image.size.height; ++y) {
    for (int i = 0; i < count; ++i) planes[i].read_row(y, rows[i]);
    for (int64_t x = 0; x < image.size.width; ++x) {
      Color color = {rows[0][x], rows[count == 1 ? 0 : 1][x], rows[count == 1 ? 0 : 2][x]};
      if (has_chroma) color = from_luma_and_chroma(color);
      if (count == 4) {  // inks, stored as what they let through
        for (uint8_t& level : color)
          level = ((has_chroma ? 255 - level : level) * rows[3][x] + 127) / 255;
      }
      std::ranges::copy(color, image.at(y, x));
    }
  }
  return image;
}

// Before release 2.28, stb_image writes past its arrays for a Huffman table of over 256 codes.
void check_huffman_tables(std::string_view file) {
  const auto byte = [&](size_t at) {
    return at < file.size() ? static_cast<uint8_t>(file[at]) : 0;
  };
  for (size_t at = 0; (at = file.find('\xff', at)) != std::string_view::npos;) {
    const int marker = byte(++at);
    if (marker == 0xd9) return;  // the end of the image
    if (marker == 0 || marker == 0xff || (marker >= 0xd0 && marker <= 0xd8)) continue;
    const size_t end = at + 1 + (byte(at + 1) << 8 | byte(at + 2));
    for (size_t table = at + 3; marker == 0xc4 && table < end;) {
      int codes = 0;
      for (int length = 1; length <= 16; ++length) codes += byte(table + length);
      if (codes > 256)
        stop(INGOT_BAD_FILE, "the image cannot be decoded: a Huffman table is too long");
      table += 17 + codes;
    }
    at = end;
  }
}

}  // namespace

Image decode_jpeg(std::string_view file) {
  check_huffman_tables(file);
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const int size = static_cast<int>(std::min<size_t>(file.size(), INT_MAX));
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, nullptr) != 0)
    check_extent({height, width});

  stbi__context input = {};
  stbi__start_mem(&input, bytes, size);
  const auto jpeg = std::make_unique<stbi__jpeg>();
  jpeg->s = &input;
  jpeg->idct_block_kernel = inverse_dct;
  const std::unique_ptr<stbi__jpeg, void (*)(stbi__jpeg*)> planes(jpeg.get(), stbi__cleanup_jpeg);
  if (stbi__decode_jpeg_image(jpeg.get()) == 0) {
    const char* reason = stbi_failure_reason();
    stop(INGOT_BAD_FILE, "the image cannot be decoded: {}", reason != nullptr ? reason : "damaged");
  }
  // Some releases of stb_image take the end of the bytes for the end of the image.
  if (jpeg->scan_n == 0 || (stbi__at_eof(&input) != 0 && !file.ends_with("\xff\xd9"))) {
    stop(INGOT_BAD_FILE, "the image cannot be decoded: it is cut short");
  }
  return compose(*jpeg);
}

}  // namespace ingot::tasks

// Uncompressed samples: raw, or in a WAV file. These need no library.
#include <algorithm>
#include <bit>
#include <utility>

#include "ingot/tensor.hpp"
#include "tasks/audio/converter.h"
#include "tasks/audio/formats.h"

namespace ingot::audio {
namespace {

struct Encoding {
  std::string_view name;
  size_t bytes;
  bool is_float;
};

constexpr Encoding kEncodings[] = {{"u8", 1, false},    {"s16le", 2, false}, {"s24le", 3, false},
                                   {"s32le", 4, false}, {"f32le", 4, true},  {"f64le", 8, true}};

uint64_t little_endian(std::string_view bytes, size_t offset, size_t width) {
  uint64_t value = 0;
  for (size_t i = 0; i < width; ++i) {
    value |= uint64_t{static_cast<uint8_t>(bytes[offset + i])} << (8 * i);
  }
  return value;
}

float decode(uint64_t bits, const Encoding& encoding) {
  if (encoding.bytes == 8) return static_cast<float>(std::bit_cast<double>(bits));
  if (encoding.is_float) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (encoding.bytes == 1) bits ^= 0x80;  // the one unsigned width
  const auto aligned = static_cast<int32_t>(bits << (32 - 8 * encoding.bytes));
  return static_cast<float>(aligned) * 0x1p-31F;
}

class PcmReader final : public Reader {
 public:
  PcmReader(ByteStream stream, Format format, Encoding encoding, std::optional<uint64_t> bytes)
      : stream_(std::move(stream)), format_(format), encoding_(encoding), bytes_left_(bytes) {}

  Format format() const override { return format_; }

  bool read(std::vector<float>& samples) override {
    const size_t frame_bytes = encoding_.bytes * format_.channels;
    const uint64_t limit = bytes_left_.value_or(UINT64_MAX);
    const std::string_view bytes = limit < frame_bytes ? "" : stream_.peek_at_least(frame_bytes);
    const size_t frames = std::min<uint64_t>(bytes.size(), limit) / frame_bytes;
    if (frames == 0) {
      if (bytes_left_ && limit >= frame_bytes) stream_.reject("is cut short");
      if (is_at_start_) stream_.reject("holds no audio");
      return false;
    }
    samples.resize(frames * format_.channels);
    for (size_t i = 0; i < samples.size(); ++i) {
      samples[i] = decode(little_endian(bytes, i * encoding_.bytes, encoding_.bytes), encoding_);
    }
    stream_.skip(frames * frame_bytes);
    if (bytes_left_) *bytes_left_ -= frames * frame_bytes;
    is_at_start_ = false;
    return true;
  }

 private:
  ByteStream stream_;
  Format format_;
  Encoding encoding_;
  std::optional<uint64_t> bytes_left_;
  bool is_at_start_ = true;
};

struct WavFormat {
  Format format;
  const Encoding* encoding;  // null for a compressed one
};

WavFormat read_format_chunk(ByteStream& stream, size_t size) {
  constexpr uint64_t kInteger = 1;
  constexpr uint64_t kFloat = 3;
  constexpr uint64_t kExtensible = 0xFFFE;
  const std::string_view chunk = stream.peek(std::min<size_t>(size, 26));
  if (chunk.size() < 16) stream.reject("is a damaged WAV file: its header is cut short");
  uint64_t tag = little_endian(chunk, 0, 2);
  if (tag == kExtensible && chunk.size() == 26) tag = little_endian(chunk, 24, 2);
  const Format format = {static_cast<int>(little_endian(chunk, 4, 4)),
                         static_cast<int>(little_endian(chunk, 2, 2))};
  if (const std::string problem = problem_with(format); !problem.empty()) {
    stream.reject("is a damaged WAV file: " + problem);
  }
  if (tag != kInteger && tag != kFloat) return {format, nullptr};

  const uint64_t frame_bytes = little_endian(chunk, 12, 2);
  const uint64_t bits = little_endian(chunk, 14, 2);
  for (const Encoding& encoding : kEncodings) {
    if (encoding.is_float == (tag == kFloat) && encoding.bytes * format.channels == frame_bytes &&
        bits <= 8 * encoding.bytes) {
      return {format, &encoding};
    }
  }
  stream.reject("is a damaged WAV file: it has " + std::to_string(bits) + "-bit samples in " +
                std::to_string(frame_bytes) + "-byte frames");
}

bool is_at_a_chunk(ByteStream& stream) {
  constexpr std::string_view kNames[] = {"LIST", "id3 ", "ID3 ", "JUNK", "cue ", "bext", "iXML"};
  return std::ranges::count(kNames, stream.peek(4)) > 0;
}

// A program that writes to a pipe cannot go back to fill in the size. It leaves zero, or nearly
// the largest number that it can.
std::optional<uint64_t> data_size(ByteStream& stream, uint64_t declared) {
  if (declared == 0 && is_at_a_chunk(stream)) stream.reject("holds no audio");
  constexpr uint64_t kSmallestPlaceholder = 0x7FFF0000;
  const std::optional<uint64_t> left = stream.bytes_left();
  const bool is_there = left && declared <= *left;
  if (declared == 0 || (declared >= kSmallestPlaceholder && !is_there)) return std::nullopt;
  if (left && !is_there) {
    stream.reject("is cut short: it has " + std::to_string(*left) + " of its " +
                  std::to_string(declared) + " bytes of samples");
  }
  return declared;
}

}  // namespace

std::unique_ptr<Reader> open_raw(ByteStream stream, const RawFormat& raw) {
  const Encoding* encoding = std::ranges::find(kEncodings, raw.encoding, &Encoding::name);
  if (encoding == std::end(kEncodings)) {
    throw Error(INGOT_INVALID_ARGUMENT, "there is no encoding '" + raw.encoding +
                                            "': use u8, s16le, s24le, s32le, f32le or f64le");
  }
  if (const std::string problem = problem_with(raw.format); !problem.empty()) {
    throw Error(INGOT_INVALID_ARGUMENT, problem);
  }
  return std::make_unique<PcmReader>(std::move(stream), raw.format, *encoding, std::nullopt);
}

std::unique_ptr<Reader> open_wav(ByteStream stream) {
  stream.skip(12);
  std::optional<WavFormat> wav;
  while (true) {
    const std::string header(stream.peek(8));
    if (header.size() < 8) stream.reject("is a damaged WAV file: it ends before its samples");
    stream.skip(8);
    const uint64_t size = little_endian(header, 4, 4);
    if (header.starts_with("data")) {
      if (!wav) stream.reject("is a damaged WAV file: it does not give its format");
      const std::optional<uint64_t> bytes = data_size(stream, size);
      if (wav->encoding == nullptr) return open_with_sndfile(std::move(stream));
      return std::make_unique<PcmReader>(std::move(stream), wav->format, *wav->encoding, bytes);
    }
    if (header.starts_with("fmt ")) wav = read_format_chunk(stream, size);
    stream.skip(size + size % 2);
  }
}

}  // namespace ingot::audio

// Reads a recording of any length, a block at a time.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ingot::audio {

struct Format {
  int rate = 16000;
  int channels = 1;
};

// How to read samples that have no header.
struct RawFormat {
  Format format;
  std::string encoding = "s16le";  // u8, s16le, s24le, s32le, f32le or f64le
};

class Reader {
 public:
  virtual ~Reader() = default;

  virtual Format format() const = 0;
  // Replaces `samples` by the next frames, interleaved, and gives false at the end. From a pipe it
  // gives what has arrived, rather than wait for a full block.
  virtual bool read(std::vector<float>& samples) = 0;
};

// "-" is standard input. What has no header that Ingot knows is raw PCM if `raw` is given, if it
// comes from standard input, or if its name ends in .raw or .pcm.
std::unique_ptr<Reader> open_recording(const std::string& path,
                                       const std::optional<RawFormat>& raw = std::nullopt);

// A whole recording, in one channel at `rate`. One of more than `max_samples` is an error.
std::vector<float> read_recording(const std::string& path, int rate, size_t max_samples);

}  // namespace ingot::audio

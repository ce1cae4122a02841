#include "tasks/audio/reader.h"

#include <algorithm>
#include <utility>

#include "ingot/tensor.hpp"
#include "tasks/audio/converter.h"
#include "tasks/audio/formats.h"

namespace ingot::audio {
namespace {

// Some of these cannot be read, and must be refused rather than heard as noise.
bool has_signature(std::string_view start) {
  constexpr std::string_view kMatroska = "\x1a\x45\xdf\xa3";
  constexpr std::string_view kSignatures[] = {"fLaC", "OggS", "ID3\2", "ID3\3",  "ID3\4",
                                              "RF64", "RIFX", "FORM",  "caff",   ".snd",
                                              "RIFF", "riff", "#!AM",  kMatroska};
  const bool is_mp4 = start.size() >= 8 && start.substr(4, 4) == "ftyp";
  return is_mp4 || std::ranges::find(kSignatures, start.substr(0, 4)) != std::end(kSignatures);
}

// An MP3 needs no signature, and samples can look like its first header. It takes a second header,
// where the first says that it will be, to tell them apart.
bool starts_with_mp3_frames(ByteStream& stream) {
  const std::string first(stream.peek(3));
  const auto byte = [&](size_t i) { return static_cast<uint8_t>(first[i]); };
  if (first.size() < 3 || byte(0) != 0xFF || (byte(1) & 0xE6) != 0xE2) return false;
  constexpr int kKilobits[2][16] = {
      {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0},
      {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0}};
  constexpr int kRates[4][4] = {
      {11025, 12000, 8000, 0}, {}, {22050, 24000, 16000, 0}, {44100, 48000, 32000, 0}};
  const int version = (byte(1) >> 3) & 3;
  const int kilobits = kKilobits[version == 3 ? 1 : 0][byte(2) >> 4];
  const int rate = kRates[version][(byte(2) >> 2) & 3];
  if (kilobits == 0 || rate == 0) return false;
  const size_t length = (version == 3 ? 144000 : 72000) * kilobits / rate + ((byte(2) >> 1) & 1);
  const std::string_view frames = stream.peek(length + 2);
  return frames.size() == length + 2 && frames.ends_with(first.substr(0, 2));
}

}  // namespace

std::unique_ptr<Reader> open_recording(const std::string& path,
                                       const std::optional<RawFormat>& raw) {
  ByteStream stream(path);
  const std::string start(stream.peek(12));
  if (start.empty()) stream.reject("is empty");
  if (start.starts_with("RIFF") && start.ends_with("WAVE")) return open_wav(std::move(stream));
  const bool may_be_raw = raw || path == "-" || path.ends_with(".raw") || path.ends_with(".pcm");
  if (may_be_raw && !has_signature(start) && !starts_with_mp3_frames(stream)) {
    return open_raw(std::move(stream), raw.value_or(RawFormat()));
  }
  return open_with_sndfile(std::move(stream));
}

std::vector<float> read_recording(const std::string& path, int rate, size_t max_samples) {
  const std::unique_ptr<Reader> reader = open_recording(path);
  Converter converter(reader->format(), rate);
  std::vector<float> samples;
  std::vector<float> block;
  while (samples.size() <= max_samples && reader->read(block)) converter.push(block, samples);
  converter.finish(samples);
  if (samples.size() > max_samples) {
    throw Error(INGOT_BAD_INPUT, path + " is longer than the model's limit of " +
                                     std::to_string(max_samples / rate) + " seconds");
  }
  return samples;
}

}  // namespace ingot::audio

#include <algorithm>

#include "tasks/audio/converter.h"
#include "tasks/audio/log_mel.h"
#include "tasks/audio/reader.h"
#include "tasks/common/error.h"
#include "tasks/text/media.h"

namespace ingot::tasks {
namespace {

// Stops as soon as there are more than `most` samples.
std::vector<float> read_samples(const ingot_media& media, int rate, size_t most) {
  std::vector<float> samples;
  if (media.kind == INGOT_AUDIO_SAMPLES) {
    audio::Converter converter({media.rate, 1}, rate);
    std::span rest(static_cast<const float*>(media.data), media.size);
    while (!rest.empty() && samples.size() <= most) {
      const size_t count = std::min<size_t>(rest.size(), media.rate);
      converter.push(rest.first(count), samples);
      rest = rest.subspan(count);
    }
    converter.finish(samples);
  } else {
    const auto reader = audio::open_recording(static_cast<const char*>(media.data));
    audio::Converter converter(reader->format(), rate);
    for (std::vector<float> block; samples.size() <= most && reader->read(block);) {
      converter.push(block, samples);
    }
    converter.finish(samples);
  }
  return samples;
}

}  // namespace

// A recording is padded with silence to whole windows, which share one floor under their peak.
MediaReader audio_reader(const Json& settings) {
  return [mel = audio::read_log_mel_settings(settings["features"]),
          frames = settings["frames"].integer_in(1, 1 << 16),
          range = static_cast<float>(settings["range"].number())](const ingot_media& media,
                                                                  size_t most_blocks) {
    const size_t window = frames * mel.hop;
    std::vector<float> samples = read_samples(media, mel.rate, most_blocks * window);
    if (samples.empty()) stop(INGOT_BAD_INPUT, "the audio is empty");
    if (samples.size() > most_blocks * window) {
      stop(INGOT_BAD_INPUT,
           "the audio is too long: the model's context holds {} seconds. Shorten it, or export "
           "the model with a larger --context",
           most_blocks * window / mel.rate);
    }
    const size_t count = (samples.size() + window - 1) / window;
    samples.resize(count * window);

    audio::LogMel log_mel(mel);
    std::vector<float> features;
    log_mel.push(samples, features);
    log_mel.finish(features);
    audio::limit_range(features, std::ranges::max(features), range);

    std::vector<Tensor> blocks;
    for (size_t i = 0; i < count; ++i) {
      const Tensor& block = blocks.emplace_back(
          INGOT_FLOAT32, Tensor::Shape{frames, static_cast<int64_t>(log_mel.bands())});
      std::copy_n(&features[i * block.element_count()], block.element_count(), block.data<float>());
    }
    return blocks;
  };
}

}  // namespace ingot::tasks

// Writes what a speech model finds, as it finds it.
#pragma once

#include <memory>
#include <string>

#include "ingot/speech.hpp"

namespace ingot::cli {

class SpeechWriter {
 public:
  virtual ~SpeechWriter() = default;

  // Each gives the text that comes next.
  virtual std::string add(const SpeechResult& update) = 0;
  virtual std::string finish() { return {}; }
};

// `format` is "text", "srt", "vtt", "json" or "rttm". RTTM names the recording.
std::unique_ptr<SpeechWriter> make_speech_writer(const std::string& format, ingot_speech_task task,
                                                 const std::string& recording);

}  // namespace ingot::cli

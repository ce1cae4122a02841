// `ingot transcribe`, `ingot vad` and `ingot diarize`.
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "cli/commands.h"
#include "cli/speech_writer.h"

namespace ingot::cli {
namespace {

// Standard output as it comes, or a file once it is whole.
class Output {
 public:
  explicit Output(std::string path) : path_(std::move(path)) {
    if (path_.empty()) return;
    std::error_code missing;
    if (std::filesystem::is_regular_file(path_, missing)) {
      const std::filesystem::path target = std::filesystem::canonical(path_, missing);
      if (!missing) path_ = target;  // a link stays a link
    }
    // A pipe or a device is written in place.
    const auto status = std::filesystem::symlink_status(path_, missing);
    const bool is_special = exists(status) && !is_regular_file(status);
    if (!is_special) partial_ = path_ + ".partial";
    file_ = std::fopen((is_special ? path_ : partial_).c_str(), "w");
    if (file_ == nullptr) fail();
  }
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() {
    if (file_ != stdout) (void)std::fclose(file_);
    if (!partial_.empty()) (void)std::remove(partial_.c_str());
  }

  void write(const std::string& text) const {
    if (std::fwrite(text.data(), 1, text.size(), file_) != text.size() || std::fflush(file_) != 0)
      fail();
  }
  void commit() {
    if (!partial_.empty() && std::rename(partial_.c_str(), path_.c_str()) != 0) fail();
    partial_.clear();
  }

 private:
  [[noreturn]] void fail() const {
    stop(INGOT_IO_ERROR, "cannot write {}: {}", path_.empty() ? "standard output" : path_,
         std::generic_category().message(errno));
  }

  std::string path_;
  std::string partial_;
  FILE* file_ = stdout;
};

// The library takes a negative number to mean its default, so a user's must not reach it.
Argument rule(const char* flag, double& target, const char* help, const char* value_name) {
  const auto read = [flag, &target](const std::string& text) {
    const char* end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data(), end, target);
    if (error != std::errc() || rest != end || target < 0) {
      stop(INGOT_INVALID_ARGUMENT, "{} takes a number from 0 up, got '{}'", flag, text);
    }
  };
  return {flag, std::function<void(const std::string&)>(read), help, value_name};
}

class SpeechCommand : public Command {
 public:
  explicit SpeechCommand(ingot_speech_task task) { options_.task = task; }

  std::vector<Argument> arguments() override {
    const bool has_text = options_.task == INGOT_TRANSCRIBE;
    std::vector<Argument> list = {
        {"model", &model_, "A file from `ingot export`", "MODEL", true},
        {"audio", &audio_, "WAV, FLAC, Ogg, MP3 or raw PCM; - is standard input", "AUDIO", true},
        {"-o,--output", &output_, "Default: standard output", "FILE"},
        {"-f,--format", &format_,
         std::string(has_text ? "text, srt, vtt or json" : "text, rttm or json") +
             "; default: as the output's name ends",
         "FORMAT"},
        rule("--threshold", options_.rules.threshold, "The probability at which speech begins",
             "P")};
    if (has_text) {
      list.insert(
          list.end(),
          {{"--language", &options_.language, "Such as de or german; default: detected", "NAME"},
           {"--translate", &options_.translate, "Into English"},
           {"--vad", &vad_, "A model for `ingot vad`, to skip silence", "MODEL"}});
    } else {
      list.insert(
          list.end(),
          {rule("--min-speech", options_.rules.min_speech, "Drop shorter segments", "SECONDS"),
           rule("--min-silence", options_.rules.min_silence, "Bridge shorter pauses", "SECONDS"),
           rule("--padding", options_.rules.padding, "Add this at both ends of a segment",
                "SECONDS")});
    }
    list.insert(
        list.end(),
        {{"--rate", &audio_options_.raw_rate, "Of raw PCM; default 16000", "HZ"},
         {"--channels", &audio_options_.raw_channels, "Of raw PCM; default 1", "N"},
         {"--encoding", &encoding_,
          "Of raw PCM: u8, s16le (the default), s24le, s32le, f32le, f64le", "NAME"},
         {"--device", &load_.device, "cpu, cuda or cuda:1; default: the file's own", "DEVICE"},
         {"--threads", &load_.threads, "For the CPU", "N"},
         {"-q,--quiet", &is_quiet_, "Leave out the speed from standard error"}});
    return list;
  }

  int run(const Strings& /*words*/) override {
    check_flags();
    const std::string format = chosen_format();
    const std::unique_ptr<SpeechWriter> writer = make_speech_writer(format, options_.task, audio_);
    options_.timestamps = format != "text";
    if (!vad_.empty()) options_.vad.emplace(vad_, LoadOptions{.threads = load_.threads});
    SpeechStream stream(Model(model_, load_), options_);
    audio_options_.rate = stream.rate();
    if (!encoding_.empty()) audio_options_.raw_encoding = encoding_.c_str();
    AudioFile audio(audio_, audio_options_);
    Output output(output_);

    const auto start = std::chrono::steady_clock::now();
    double heard = 0;
    for (std::vector<float> samples; audio.read(samples);) {
      heard += static_cast<double>(samples.size()) / stream.rate();
      output.write(writer->add(stream.push(samples)));
    }
    const SpeechResult last = stream.finish();
    output.write(writer->add(last));
    output.write(writer->finish());
    output.commit();

    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (is_quiet_) return 0;
    fmt::print(stderr, "{:.1f} s of audio in {:.3f} s, {:.1f} times real time{}\n", heard,
               taken.count(), heard / taken.count(),
               last.language.empty() ? "" : "; language: " + last.language);
    return 0;
  }

 private:
  void check_flags() const {
    if (options_.task == INGOT_TRANSCRIBE && vad_.empty() && options_.rules.threshold >= 0) {
      stop(INGOT_INVALID_ARGUMENT, "--threshold needs --vad");
    }
    for (const std::string& input : {model_, audio_, vad_}) {
      std::error_code missing;
      if (std::filesystem::equivalent(input, output_, missing)) {
        stop(INGOT_INVALID_ARGUMENT, "the output would replace the input {}", input);
      }
    }
  }

  std::string chosen_format() const {
    if (!format_.empty()) return format_ == "txt" ? "text" : format_;
    for (const char* format : {"srt", "vtt", "json", "rttm"}) {
      if (output_.ends_with(std::string(".") + format)) return format;
    }
    return options_.task == INGOT_DIARIZE ? "rttm" : "text";
  }

  std::string model_;
  std::string audio_;
  std::string output_;
  std::string format_;
  std::string vad_;
  std::string encoding_;
  bool is_quiet_ = false;
  LoadOptions load_;
  SpeechOptions options_;
  ingot_audio_options audio_options_ = {};
};

}  // namespace

std::unique_ptr<Command> make_transcribe() {
  return std::make_unique<SpeechCommand>(INGOT_TRANSCRIBE);
}

std::unique_ptr<Command> make_vad() {
  return std::make_unique<SpeechCommand>(INGOT_DETECT_SPEECH);
}

std::unique_ptr<Command> make_diarize() {
  return std::make_unique<SpeechCommand>(INGOT_DIARIZE);
}

}  // namespace ingot::cli

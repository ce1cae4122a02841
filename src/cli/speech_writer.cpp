#include "cli/speech_writer.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <utility>

#include "cli/commands.h"
#include "tasks/common/json.h"

namespace ingot::cli {
namespace {

using tasks::json_quoted;

std::string clock_text(double seconds, char point) {
  const int64_t ms = std::llround(seconds * 1000);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", ms / 3600000, ms / 60000 % 60, ms / 1000 % 60,
                     point, ms % 1000);
}

// An empty line or an arrow would end a cue, and WebVTT reads markup.
std::string cue_text(const std::string& text, bool escapes_markup) {
  std::string cue;
  for (const char letter : text) {
    if (escapes_markup && (letter == '&' || letter == '<')) {
      cue += letter == '&' ? "&amp;" : "&lt;";
    } else {
      if (letter == '>' && cue.ends_with("--")) cue.pop_back();
      cue += letter == '\n' || letter == '\r' ? ' ' : letter;
    }
  }
  return cue;
}

// Prints text as soon as it comes, with a line for each segment.
class TextWriter final : public SpeechWriter {
 public:
  std::string add(const SpeechResult& update) override {
    line_ += update.text;
    std::string out;
    for (const SpeechSegment& segment : update.segments) {
      const size_t start = line_.find(segment.text);
      if (start == std::string::npos) continue;
      const size_t end = start + segment.text.size();
      out += take_until(end) + "\n";
      line_.erase(0, std::max(end, shown_));
      shown_ = 0;
    }
    return out + take_until(line_.size());
  }

  std::string finish() override { return shown_ > 0 ? "\n" : ""; }

 private:
  std::string take_until(size_t end) {
    const size_t first = shown_ > 0 ? shown_ : line_.find_first_not_of(' ');
    if (first >= end) return {};
    shown_ = end;
    return line_.substr(first, end - first);
  }

  std::string line_;
  size_t shown_ = 0;
};

// One entry for each segment, which `entry` gets with its number from 1.
class ListWriter final : public SpeechWriter {
 public:
  using Entry = std::function<std::string(const SpeechSegment&, size_t)>;

  ListWriter(std::string header, Entry entry)
      : header_(std::move(header)), entry_(std::move(entry)) {}

  std::string add(const SpeechResult& update) override {
    std::string out = std::exchange(header_, {});
    for (const SpeechSegment& segment : update.segments) out += entry_(segment, ++count_);
    return out;
  }

 private:
  std::string header_;
  Entry entry_;
  size_t count_ = 0;
};

class JsonWriter final : public SpeechWriter {
 public:
  explicit JsonWriter(bool has_text) : has_text_(has_text) {}

  std::string add(const SpeechResult& update) override {
    text_ += update.text;
    language_ = update.language;
    std::string out = std::exchange(header_, {});
    for (const SpeechSegment& segment : update.segments) {
      out += fmt::format("{}\n  {{{}}}", std::exchange(separator_, ","), fields(segment));
    }
    return out;
  }

  std::string finish() override {
    if (!has_text_) return "\n]}\n";
    text_.erase(0, text_.find_first_not_of(' '));
    return fmt::format("\n],\n\"language\": {},\n\"text\": {}}}\n",
                       language_.empty() ? "null" : json_quoted(language_), json_quoted(text_));
  }

 private:
  static std::string times(double start, double end) {
    return fmt::format(R"("start": {:.3f}, "end": {:.3f})", start, end);
  }

  std::string fields(const SpeechSegment& segment) const {
    std::string out = times(segment.start, segment.end);
    if (segment.speaker >= 0) out += fmt::format(R"(, "speaker": {})", segment.speaker);
    if (!has_text_) return out;
    std::string tokens;
    for (const int32_t token : segment.tokens)
      tokens += fmt::format("{}{}", tokens.empty() ? "" : ", ", token);
    out += fmt::format(R"(, "text": {}, "tokens": [{}])", json_quoted(segment.text), tokens);
    std::string words;
    for (const SpeechWord& word : segment.words) {
      words += fmt::format(R"({}{{{}, "text": {}}})", words.empty() ? "" : ", ",
                           times(word.start, word.end), json_quoted(word.text));
    }
    return words.empty() ? out : fmt::format(R"({}, "words": [{}])", out, words);
  }

  bool has_text_;
  std::string header_ = R"({"segments": [)";
  const char* separator_ = "";
  std::string text_;
  std::string language_;
};

std::unique_ptr<SpeechWriter> subtitle_writer(bool is_vtt) {
  return std::make_unique<ListWriter>(
      is_vtt ? "WEBVTT\n\n" : "", [=](const SpeechSegment& segment, size_t number) {
        const char point = is_vtt ? '.' : ',';
        return fmt::format("{}{} --> {}\n{}\n\n", is_vtt ? "" : fmt::format("{}\n", number),
                           clock_text(segment.start, point), clock_text(segment.end, point),
                           cue_text(segment.text, is_vtt));
      });
}

std::unique_ptr<SpeechWriter> rttm_writer(const std::string& recording) {
  std::string name = recording == "-" ? "stdin" : std::filesystem::path(recording).stem().string();
  std::ranges::replace(name, ' ', '_');
  return std::make_unique<ListWriter>("", [=](const SpeechSegment& segment, size_t) {
    const std::string who =
        segment.speaker < 0 ? "speech" : fmt::format("speaker_{}", segment.speaker);
    return fmt::format("SPEAKER {} 1 {:.3f} {:.3f} <NA> <NA> {} <NA> <NA>\n", name, segment.start,
                       segment.end - segment.start, who);
  });
}

std::unique_ptr<SpeechWriter> span_writer() {
  return std::make_unique<ListWriter>("", [](const SpeechSegment& segment, size_t) {
    const std::string who = segment.speaker < 0 ? "" : fmt::format(" speaker_{}", segment.speaker);
    return fmt::format("{:.3f} {:.3f}{}\n", segment.start, segment.end, who);
  });
}

}  // namespace

std::unique_ptr<SpeechWriter> make_speech_writer(const std::string& format, ingot_speech_task task,
                                                 const std::string& recording) {
  const bool has_text = task == INGOT_TRANSCRIBE;
  if (format == "json") return std::make_unique<JsonWriter>(has_text);
  if (format == "text" && has_text) return std::make_unique<TextWriter>();
  if (format == "text") return span_writer();
  if (has_text && (format == "srt" || format == "vtt")) return subtitle_writer(format == "vtt");
  if (!has_text && format == "rttm") return rttm_writer(recording);
  stop(INGOT_INVALID_ARGUMENT, "--format is {}, not '{}'",
       has_text ? "text, srt, vtt or json" : "text, rttm or json", format);
}

}  // namespace ingot::cli

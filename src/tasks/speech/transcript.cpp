#include "tasks/speech/transcript.h"

#include <utility>

namespace ingot::tasks {
namespace {

constexpr double kPauseSeconds = 1.5;
// A segment ends at the next word once it is this long, and at twice that in a script with no
// spaces.
constexpr double kLongSeconds = 12;
constexpr const char* kSpaces = " \t\r\n";

bool ends_sentence(std::string_view text) {
  return text.ends_with('.') || text.ends_with('?') || text.ends_with('!');
}

bool is_punctuation(std::string_view text) {
  return text.find_first_not_of(".,?!:;'-%/") == std::string_view::npos;
}

}  // namespace

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kSpaces) + 1));
}

void Transcript::add(Token token, double start, double end, SpeechResult& result) {
  if (tokenizer_.is_special(token)) return;
  const std::string text = stream_.add(token);
  if (!segment_.words.empty() && !text.empty()) {
    const double length = start - segment_.start;
    const bool is_done =
        is_complete_at(start) || ends_sentence(segment_.text) || length > kLongSeconds;
    if ((is_done && text.starts_with(' ')) || length > 2 * kLongSeconds) close_segment(result);
  }
  segment_.tokens.push_back(token);
  add_text(text, start, end, result);
}

void Transcript::add_text(const std::string& text, double start, double end, SpeechResult& result) {
  if (text.empty()) return;
  result.text += text;
  segment_.text += text;
  if (segment_.words.empty()) segment_.start = start;
  if (segment_.words.empty() || text.starts_with(' ')) {
    segment_.words.push_back({start, end, text});
  } else {
    segment_.words.back().text += text;
    if (!is_punctuation(text)) segment_.words.back().end = end;
  }
  segment_.end = segment_.words.back().end;
}

bool Transcript::is_complete_at(double time) const {
  return !segment_.words.empty() && time - segment_.end > kPauseSeconds;
}

void Transcript::wait_until(double time, SpeechResult& result) {
  if (is_complete_at(time) && ends_sentence(segment_.text)) close_segment(result);
}

void Transcript::finish(SpeechResult& result) {
  add_text(stream_.finish(), segment_.end, segment_.end, result);
  close_segment(result);
}

void Transcript::close_segment(SpeechResult& result) {
  SpeechSegment segment = std::exchange(segment_, {});
  segment_.end = segment.end;
  segment.text = trimmed(segment.text);
  for (SpeechWord& word : segment.words) word.text = trimmed(word.text);
  std::erase_if(segment.words, [](const SpeechWord& word) { return word.text.empty(); });
  if (!segment.text.empty()) result.segments.push_back(std::move(segment));
}

}  // namespace ingot::tasks

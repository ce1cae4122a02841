#include "tasks/speech/listener.h"

#include "tasks/common/error.h"

namespace ingot::tasks {
namespace {

std::string_view command_for(ingot_speech_task task) {
  if (task == INGOT_TRANSCRIBE) return "transcribe";
  return task == INGOT_DETECT_SPEECH ? "vad" : "diarize";
}

}  // namespace

SpeechModel::SpeechModel(ingot_model* model, ingot_speech_task task)
    : runner(model, {command_for(task)}), rate(static_cast<int>(count("rate"))) {
  if (const Json features = settings()["features"]) {
    log_mel_.emplace(audio::read_log_mel_settings(features));
  }
  if (task == INGOT_TRANSCRIBE) tokenizer_.emplace(runner.asset("tokenizer"));
}

audio::LogMel SpeechModel::log_mel() const {
  if (!log_mel_) stop(INGOT_INVALID_ARGUMENT, "this model takes samples, not log-mel features");
  return *log_mel_;
}

const Tokenizer& SpeechModel::tokenizer() const {
  if (!tokenizer_) stop(INGOT_BAD_FILE, "the model's settings do not fit its task");
  return *tokenizer_;
}

std::unique_ptr<Listener> make_listener(SpeechModel& model, const SpeechOptions& options) {
  const std::string_view kind = model.settings()["kind"].text();
  if (kind == "windows") return make_window_transcriber(model, options);
  if (options.translate) stop(INGOT_INVALID_ARGUMENT, "this model cannot translate");
  if (!options.language.empty())
    stop(INGOT_INVALID_ARGUMENT, "this model cannot be told a language");
  if (kind == "ctc" || kind == "transducer") return make_frame_transcriber(model);
  if (kind == "live") return make_live_transcriber(model);
  if (kind == "detector") return make_detector(model, options.rules);
  if (kind == "diarizer") return make_diarizer(model, options.rules);
  stop(INGOT_UNSUPPORTED, "this release of Ingot has no speech runner of the kind '{}'", kind);
}

std::span<const float> Rows::rows(int64_t first, int64_t count) const {
  if (first < 0 || count < 0 || first + count > this->count()) {
    stop(INGOT_BAD_FILE, "the model's settings do not fit its methods");
  }
  return std::span(values).subspan(first * width_, count * width_);
}

}  // namespace ingot::tasks

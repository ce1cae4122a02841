#include <unistd.h>

#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdio>

#include "cli/command.h"
#include "cli/commands.h"
#include "ingot/text.hpp"

namespace ingot::cli {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

std::atomic<ingot_generator*> interruptible = nullptr;

// While this lives, the first Ctrl-C ends the reply. Another, or one between replies, kills.
class Interruption {
 public:
  explicit Interruption(const Generator& generator) {
    interruptible = generator.raw();
    struct sigaction action = {};
    action.sa_handler = [](int) { ingot_generator_cancel(interruptible); };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, &before_);
  }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() {
    sigaction(SIGINT, &before_, nullptr);
    interruptible = nullptr;
  }

 private:
  struct sigaction before_ = {};
};

template <typename Number>
Argument optional_number(const char* flag, std::optional<Number>& target, const char* help) {
  const auto read = [flag, &target](const std::string& text) {
    const char* end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data(), end, target.emplace());
    if (error != std::errc() || rest != end) {
      stop(INGOT_INVALID_ARGUMENT, "{} takes {}, got '{}'", flag,
           std::is_integral_v<Number> ? "a whole number" : "a number", text);
    }
  };
  return {flag, std::function<void(const std::string&)>(read), help, "N"};
}

// Of standard input, up to `delimiter`, without the marks of a Windows editor. Nothing at its end.
std::optional<std::string> read_until(int delimiter) {
  std::string text;
  int next = 0;
  while ((next = std::getchar()) != EOF) {
    if (next == '\n' && text.ends_with('\r')) text.pop_back();
    if (next == delimiter) break;
    text += static_cast<char>(next);
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return next == EOF && text.empty() ? std::nullopt : std::optional(text);
}

void print_rates(const ingot_generate_stats& stats) {
  const auto rate = [](size_t tokens, double seconds) {
    return fmt::format("{} tokens, {:.1f} tokens/s", tokens,
                       seconds > 0 ? static_cast<double>(tokens) / seconds : 0.0);
  };
  fmt::print(
      stderr, "prefill: {}{}; decode: {}\n",
      rate(stats.prompt_tokens - stats.reused_tokens, stats.prefill_seconds),
      stats.reused_tokens > 0 ? fmt::format(" ({} more were cached)", stats.reused_tokens) : "",
      rate(std::max<size_t>(stats.new_tokens, 1) - 1, stats.decode_seconds));
}

class GenerateCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    const std::function<void(const std::string&)> set_prompt = [this](const std::string& text) {
      prompt_ = text;
    };
    return {
        {"model", &path_, "A file from `ingot export`", "FILE", true},
        {"-p,--prompt", set_prompt, "Default: chat at a terminal, else all standard input", "TEXT"},
        {"--chat", &is_chat_, "Answer each line of standard input, as one conversation"},
        {"--system", &system_, "The conversation's system message", "TEXT"},
        {"--raw", &options_.is_raw, "Continue the prompt, with no chat template"},
        {"--image", &first_.image_files, "A JPEG or PNG file to go with the prompt", "FILE"},
        {"--audio", &first_.audio_files, "A recording to go with the prompt", "FILE"},
        optional_number("-n,--max-new-tokens", options_.max_new_tokens,
                        "Default 512; -1 is no limit"),
        optional_number(
            "--temperature", options_.temperature,
            "0 takes the likeliest token. This and the next three default to the model's"),
        optional_number("--top-k", options_.top_k, "Draw from this many tokens; 0 is all"),
        optional_number("--top-p", options_.top_p, "Draw from this share of the probability"),
        optional_number("--repetition-penalty", options_.repetition_penalty, "1 is none"),
        optional_number("--seed", options_.seed, "Makes the draws repeatable"),
        {"--stop", &options_.stop, "End the reply before this text", "TEXT"},
        {"--ignore-end", &options_.ignore_end, "Go on after the model's end token"},
        {"--device", &load_.device, "cpu, cuda or cuda:N; default: the file's", "DEVICE"},
        {"--threads", &load_.threads, "CPU threads", "N"},
    };
  }

  int run(const Strings& /*words*/) override {
    Generator generator(Model(path_, load_));
    if (!system_.empty()) conversation_.push_back({"system", system_});
    const bool has_media = !first_.image_files.empty() || !first_.audio_files.empty();
    const bool is_terminal = isatty(STDIN_FILENO) != 0;
    if (is_chat_ || (!prompt_ && !has_media && is_terminal)) return chat(generator, is_terminal);

    const bool is_audio_piped = std::ranges::count(first_.audio_files, "-") > 0;
    if (!prompt_ && !is_terminal && !is_audio_piped) prompt_ = read_until(EOF);
    return answer(generator, prompt_.value_or("")) == INGOT_FINISH_CANCELLED ? 128 + SIGINT : 0;
  }

 private:
  int chat(Generator& generator, bool is_terminal) {
    // Without a template there are no turns, and each line stands alone.
    const bool has_turns = !options_.is_raw && generator.info().has_chat_template != 0;
    for (std::optional<std::string> line = prompt_;; line.reset()) {
      if (!line && is_terminal) fmt::print(stderr, "> ");
      if (!line) line = read_until('\n');
      if (!line) return 0;
      if (line->empty()) continue;
      try {
        answer(generator, *line);
      } catch (const Error& error) {
        // A line that is refused must not cost someone the conversation that they have typed.
        if (!is_terminal || error.code() != INGOT_BAD_INPUT || conversation_.size() < 3) throw;
        fmt::print(stderr, "error: {}\n", error.what());
        conversation_.pop_back();
      }
      if (!has_turns) conversation_.clear();
    }
  }

  ingot_finish answer(Generator& generator, const std::string& text) {
    conversation_.push_back(std::exchange(first_, {"user"}));
    conversation_.back().text = text;
    generator.start(conversation_, options_);

    const Interruption interruption(generator);
    std::string reply;
    ingot_piece piece = {};
    while (piece.finish == INGOT_NOT_FINISHED) {
      piece = generator.next();
      reply.append(piece.text, piece.text_bytes);
      std::fwrite(piece.text, 1, piece.text_bytes, stdout);
      if (piece.finish != INGOT_NOT_FINISHED) std::putchar('\n');
      if (std::fflush(stdout) != 0) stop(INGOT_IO_ERROR, "cannot write to standard output");
    }
    conversation_.push_back({"assistant", reply});

    if (piece.finish == INGOT_FINISH_CONTEXT) {
      fmt::print(stderr, "warning: the reply filled the model's context of {} tokens\n",
                 generator.info().context);
    } else if (piece.finish == INGOT_FINISH_LENGTH && !options_.max_new_tokens) {
      fmt::print(stderr, "warning: the reply was cut short; --max-new-tokens allows more\n");
    }
    print_rates(generator.stats());
    return static_cast<ingot_finish>(piece.finish);
  }

  std::string path_;
  LoadOptions load_;
  std::optional<std::string> prompt_;
  std::string system_;
  bool is_chat_ = false;
  GenerateOptions options_;
  Message first_ = {"user"};
  std::vector<Message> conversation_;
};

}  // namespace

std::unique_ptr<Command> make_generate() {
  return std::make_unique<GenerateCommand>();
}

}  // namespace ingot::cli

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>

#include "cli/files.h"
#include "cli/inspect.h"
#include "cli/metadata.h"
#include "cli/npy.h"
#include "cli/text.h"
#include "ingot/compiler.hpp"

namespace ingot::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct CompileArguments {
  Strings sources;  // each a path, or METHOD=PATH
  std::string output;
  Strings ranges;
  Strings calibration;  // each a call: FILE[,FILE...], perhaps after METHOD=
  std::string metadata;
  std::vector<std::pair<std::string, std::string>> options;
};

volatile std::sig_atomic_t was_interrupted = 0;

// The first signal cancels the build, which then removes its unfinished file. A second one kills.
void catch_interruptions() {
  struct sigaction action = {};
  action.sa_handler = [](int) { was_interrupted = 1; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

// One line, on a terminal only, that is gone when the build ends.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }

  void show(const char* stage, size_t done, size_t total) {
    if (!is_terminal_ || Clock::now() - shown_ < std::chrono::milliseconds(100)) return;
    shown_ = Clock::now();
    fmt::print(stderr, "\033[K{} {}%\r", stage, total > 0 ? 100 * done / total : 0);
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point shown_;
};

enum class Kind : uint8_t { kExported, kTorchScript, kIngot };

// By contents, as names vary. A zip lists its members at the end.
Kind kind_of(const std::string& path) {
  constexpr size_t kListingBytes = size_t{1} << 20;
  const InputFile file(path);
  const std::string_view bytes = file.contents();
  if (bytes.starts_with("\x89INGOT") || path.ends_with(".ingot")) return Kind::kIngot;
  const std::string_view tail = bytes.substr(bytes.size() - std::min(bytes.size(), kListingBytes));
  const bool is_script =
      bytes.starts_with("PK") && tail.find("/constants.pkl") != std::string_view::npos;
  return is_script ? Kind::kTorchScript : Kind::kExported;
}

std::string default_output(const std::string& source) {
  const size_t dot = source.find_last_of("./");
  const bool has_extension = dot != std::string::npos && source[dot] == '.';
  return source.substr(0, has_extension ? dot : source.size()) +
         (source.ends_with(".ingot") ? ".new.ingot" : ".ingot");
}

void set_range(Compiler& compiler, const std::string& text) {
  const Named range = split_name(text);
  std::vector<Tensor::Shape> shapes;
  bool is_sound = !range.name.empty();
  for (const std::string_view part : split(range.value, ':')) {
    const std::optional<Tensor::Shape> shape = parse_shape(part);
    is_sound = is_sound && shape;
    shapes.push_back(shape.value_or(Tensor::Shape()));
  }
  if (!is_sound || (shapes.size() != 1 && shapes.size() != 3)) {
    stop(INGOT_INVALID_ARGUMENT,
         "--input: expected NAME=SHAPE or NAME=MIN:OPT:MAX, with shapes as 1x3x224x224, got '{}'",
         text);
  }
  compiler.set_input_range(range.name, shapes.front(), shapes[shapes.size() / 2], shapes.back());
}

void add_calibration(Compiler& compiler, const std::string& text) {
  const auto [method, paths] = split_name(text);
  std::vector<Tensor> inputs;
  for (const std::string_view path : split(paths, ',')) {
    const InputFile file{std::string(path)};
    if (!is_npy(file.contents())) {
      stop(INGOT_BAD_FILE, "--calibration: expected an .npy file for each input, got '{}'", path);
    }
    inputs.push_back(read_npy(file.contents()));
  }
  compiler.add_calibration(inputs, method.empty() ? "forward" : method);
}

void build(const CompileArguments& arguments, const std::string& output) {
  Compiler compiler;
  for (const auto& [name, value] : arguments.options) compiler.set(name, value);
  if (!arguments.metadata.empty()) {
    for (const auto& [name, contents] : read_metadata(arguments.metadata)) {
      if (name == "preprocess") parse_preprocess(contents);  // better to fail now than at a run
      compiler.add_asset(name, contents);
    }
  }
  for (const std::string& text : arguments.sources) {
    const auto [method, path] = split_name(text);
    if (kind_of(path) == Kind::kIngot) {
      compiler.add_ingot(path);
    } else {
      compiler.add_pt2(path, method.empty() ? "forward" : method);
    }
  }
  for (const std::string& range : arguments.ranges) set_range(compiler, range);
  for (const std::string& call : arguments.calibration) add_calibration(compiler, call);

  ProgressLine line;
  catch_interruptions();
  compiler.set_progress([&](const char* stage, size_t done, size_t total) {
    line.show(stage, done, total);
    return was_interrupted == 0;
  });
  compiler.build_file(output);
}

void compile(const CompileArguments& arguments, const Strings& words) {
  const std::string output = arguments.output.empty()
                                 ? default_output(split_name(arguments.sources[0]).value)
                                 : arguments.output;
  for (const std::string& text : arguments.sources) {
    const std::string path = split_name(text).value;
    const Kind kind = kind_of(path);
    if (kind != Kind::kIngot) refuse_to_overwrite("--output", output, path);
    if (kind != Kind::kTorchScript) continue;
    Strings with_output = words;
    if (arguments.output.empty()) with_output.push_back("--output=" + output);
    hand_to_python(with_output, "compiling TorchScript");
  }

  const Clock::time_point began = Clock::now();
  build(arguments, output);
  const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
  const Model model(output, {.device = "none"});
  size_t bytes = 0;
  ingot_model_bytes(model.raw(), &bytes);
  print_warnings(model);
  fmt::print("wrote {} ({}) in {:.1f} s\n", output, bytes_text(bytes), seconds);
}

Argument option_argument(const ingot_option_info& info, CompileArguments& into) {
  const std::string name = info.name;
  std::string flag = "--" + name;
  std::replace(flag.begin(), flag.end(), '_', '-');
  const bool is_switch = info.is_flag != 0;
  return {
      .names = name == "targets" ? "--targets,--target" : flag,
      .target = [&into, name](const std::string& value) { into.options.emplace_back(name, value); },
      .help = info.help,
      .value_name = is_switch ? "" : "VALUE",
      .is_switch = is_switch,
      .may_repeat = info.is_list != 0,
  };
}

class CompileCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> list = {
        {"source", &given_.sources, "A .pt2, TorchScript or .ingot file", "[METHOD=]FILE",
         /*is_required=*/true},
        {"-o,--output", &given_.output, "Default: beside the source", "FILE"},
        {"--input", &given_.ranges, "An input's range, with shapes as 1x3x224x224",
         "NAME=MIN:OPT:MAX"},
        {"--calibration", &given_.calibration, "A batch of typical inputs, an .npy file for each",
         "[METHOD=]FILE[,FILE...]"},
        {"--metadata", &given_.metadata, "A JSON object of assets by name", "FILE"},
    };
    for (size_t index = 0; const ingot_option_info* info = ingot_compiler_option(index); ++index) {
      list.push_back(option_argument(*info, given_));
    }
    return list;
  }

  int run(const Strings& words) override {
    compile(given_, words);
    return 0;
  }

 private:
  CompileArguments given_;
};

}  // namespace

std::unique_ptr<Command> make_compile() {
  return std::make_unique<CompileCommand>();
}

}  // namespace ingot::cli

// The command line, and nothing else: CLI11 is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "cli/commands.h"
#include "ingot/compiler.h"

namespace ingot::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;
constexpr int kInterrupted = 130;

// A flag that takes one value each time that it is given.
void add_repeated(CLI::App& command, const std::string& flag, Strings& values, const char* type,
                  const std::string& help) {
  command.add_option(flag, values, help)->allow_extra_args(false)->type_name(type);
}

void add_compile_option(CLI::App& command, const ingot_option_info& info, CompileArguments& into) {
  const std::string name = info.name;
  std::string flag = name;
  std::replace(flag.begin(), flag.end(), '_', '-');
  const auto set = [&into, name](const std::string& value) {
    into.options.emplace_back(name, value);
  };
  if (info.is_flag != 0) {
    command.add_flag_function(
        fmt::format("--{0},!--no-{0}", flag),
        [set](int64_t count) { set(count > 0 ? "true" : "false"); }, info.help);
    return;
  }
  command.add_option(name == "targets" ? "--targets,--target" : "--" + flag)
      ->description(info.help)
      ->type_name("VALUE")
      ->multi_option_policy(info.is_list != 0 ? CLI::MultiOptionPolicy::TakeAll
                                              : CLI::MultiOptionPolicy::Throw)
      ->each(set);
}

CLI::App& add_call_command(CLI::App& app, const char* name, const char* help,
                           const char* input_help, CallArguments& into) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("model", into.model, "An .ingot file")->required()->type_name("FILE");
  add_repeated(command, "-i,--input", into.inputs, "[NAME=]FILE", input_help);
  command.add_option("--method", into.method, "Default: the first");
  command.add_option("--device", into.device, "cpu, cuda or cuda:N; default: the file's own");
  command.add_option("--threads", into.threads, "CPU threads; default: the file's own setting");
  command
      .add_option("--metadata", into.metadata, "JSON, in place of the file's preprocess and labels")
      ->type_name("FILE");
  return command;
}

class Program {
 public:
  explicit Program(Strings words) : words_(std::move(words)) {
    app_.set_version_flag("--version", ingot_version());
    add_compile();
    add_calls();
    add_inspect();
    app_.add_subcommand("verify", "Compare a file with eager PyTorch, layer by layer");
    app_.require_subcommand(0, 1);
  }

  int run() {
    if (!words_.empty() && words_[0] == "verify") hand_to_python(words_, "verify");
    try {
      app_.parse(Strings(words_.rbegin(), words_.rend()));
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kMisused;
    }
    if (!app_.get_subcommands().empty()) return 0;
    fmt::print(stderr, "{}", app_.help());
    return kMisused;
  }

 private:
  void add_compile() {
    CLI::App& command = *app_.add_subcommand("compile", "Compile a model into an .ingot file");
    command.add_option("source", compile_.sources, "A .pt2, TorchScript or .ingot file")
        ->required()
        ->type_name("[METHOD=]FILE");
    command.add_option("-o,--output", compile_.output, "Default: beside the source")
        ->type_name("FILE");
    add_repeated(command, "--input", compile_.ranges, "NAME=MIN:OPT:MAX",
                 "An input's range, with shapes as 1x3x224x224");
    command.add_option("--metadata", compile_.metadata, "A JSON object of assets by name")
        ->type_name("FILE");
    for (size_t index = 0; const ingot_option_info* info = ingot_compiler_option(index); ++index) {
      add_compile_option(command, *info, compile_);
    }
    command.callback([this] { compile(compile_, words_); });
  }

  void add_calls() {
    constexpr const char* kTimedInput = "A file, or a shape such as 8x3x224x224; default: typical";
    CLI::App& run_command = add_call_command(app_, "run", "Run a file on tensors or images",
                                             "A .npy, JPEG or PNG file, for each input", call_);
    add_repeated(run_command, "-o,--output", outputs_, "FILE.npy", "For each output, in order");
    run_command.callback([this] { cli::run(call_, outputs_); });

    CLI::App& bench_command = add_call_command(
        app_, "bench", "Measure latency, throughput and memory", kTimedInput, call_);
    bench_command.add_option("--seconds", bench_.seconds, "How long to measure; default: 2");
    bench_command.add_option("--warmup", bench_.warmup, "Calls before measuring; default: 5");
    bench_command.add_flag("--json", bench_.as_json, "Print JSON");
    bench_command.callback([this] { bench(call_, bench_); });

    add_call_command(app_, "profile", "Time each step", kTimedInput, call_).callback([this] {
      profile(call_);
    });
  }

  void add_inspect() {
    CLI::App& command = *app_.add_subcommand("inspect", "Say what a file holds");
    command.add_option("model", call_.model, "An .ingot file")->required()->type_name("FILE");
    command.add_flag("--json", as_json_, "Print the whole report as JSON");
    command.add_flag("--steps", with_steps_, "List every step");
    command.callback([this] { inspect(call_.model, as_json_, with_steps_); });
  }

  CLI::App app_{"Compiles PyTorch models into single files, and runs them.", "ingot"};
  Strings words_;
  CompileArguments compile_;
  CallArguments call_;
  BenchArguments bench_;
  Strings outputs_;
  bool as_json_ = false;
  bool with_steps_ = false;
};

}  // namespace
}  // namespace ingot::cli

int main(int argc, char** argv) {
  namespace cli = ingot::cli;
  try {
    const int status = cli::Program({argv + 1, argv + argc}).run();
    if (std::fflush(stdout) != 0) cli::stop(INGOT_IO_ERROR, "cannot write to standard output");
    return status;
  } catch (const ingot::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return error.code() == INGOT_CANCELLED ? cli::kInterrupted : cli::kFailed;
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return cli::kFailed;
}

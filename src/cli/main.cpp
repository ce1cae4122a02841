// The command line, and nothing else: CLI11 is slow to compile.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands.h"

namespace ingot::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;
constexpr int kInterrupted = 130;

CLI::Option* add_function(CLI::App& app, const Argument& argument,
                          const std::function<void(const std::string&)>& function) {
  if (argument.is_switch) {
    return app.add_flag_function(
        fmt::format("{},!--no-{}", argument.names, argument.names.substr(2)),
        [function](int64_t count) { function(count > 0 ? "true" : "false"); });
  }
  return app.add_option(argument.names)
      ->multi_option_policy(argument.may_repeat ? CLI::MultiOptionPolicy::TakeAll
                                                : CLI::MultiOptionPolicy::Throw)
      ->each(function);
}

void add_argument(CLI::App& app, const Argument& argument) {
  const auto add = [&]<typename Target>(const Target& target) -> CLI::Option* {
    if constexpr (std::is_same_v<Target, bool*>) {
      return app.add_flag(argument.names, *target);
    } else if constexpr (std::is_same_v<Target, Strings*>) {
      return app.add_option(argument.names, *target)->allow_extra_args(argument.names[0] != '-');
    } else if constexpr (std::is_pointer_v<Target>) {
      return app.add_option(argument.names, *target);
    } else {
      return add_function(app, argument, target);
    }
  };
  CLI::Option* option = std::visit(add, argument.target);
  option->description(argument.help)->required(argument.is_required);
  if (!argument.value_name.empty()) option->type_name(argument.value_name);
}

int run_program(const Strings& words) {
  CLI::App app("Compiles PyTorch models into single files, and runs them.", "ingot");
  app.set_version_flag("--version", ingot_version());
  app.require_subcommand(0, 1);
  std::unique_ptr<Command> command;
  for (const CommandEntry& entry : command_list()) {
    CLI::App& parser = *app.add_subcommand(entry.name, entry.summary);
    if (words.empty() || words[0] != entry.name) continue;
    if (entry.make == nullptr) hand_to_python(words, entry.name);
    command = entry.make();
    for (const Argument& argument : command->arguments()) add_argument(parser, argument);
  }
  try {
    app.parse(Strings(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }
  if (command != nullptr) return command->run(words);
  fmt::print(stderr, "{}", app.help());
  return kMisused;
}

}  // namespace
}  // namespace ingot::cli

int main(int argc, char** argv) {
  namespace cli = ingot::cli;
  try {
    const int status = cli::run_program({argv + 1, argv + argc});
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

// The program's commands. Each reports failure by throwing an Error.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>
#include <vector>

#include "ingot/ingot.hpp"

namespace ingot::cli {

using Strings = std::vector<std::string>;

struct CompileArguments {
  Strings sources;  // each a path, or METHOD=PATH
  std::string output;
  Strings ranges;
  std::string metadata;
  std::vector<std::pair<std::string, std::string>> options;
};

// For the commands that call a model.
struct CallArguments {
  std::string model;
  std::string method;  // empty for the first
  std::string device;
  int threads = 0;
  Strings inputs;
  std::string metadata;
};

struct BenchArguments {
  double seconds = 2;
  int warmup = 5;
  bool as_json = false;
};

// `words` is the whole command line after the program's name, in case Python must take over.
void compile(const CompileArguments& arguments, const Strings& words);
void run(const CallArguments& arguments, const Strings& outputs);
void bench(const CallArguments& arguments, const BenchArguments& settings);
void profile(const CallArguments& arguments);
void inspect(const std::string& path, bool as_json, bool with_steps);

// Becomes `python -m ingot WORDS`. `purpose` says what needs PyTorch, for the error if it cannot.
[[noreturn]] void hand_to_python(const Strings& words, const std::string& purpose);

template <typename... Arguments>
[[noreturn]] void stop(ingot_code code, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw Error(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace ingot::cli

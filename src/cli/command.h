// How a command declares its arguments. Only main.cpp includes the parser, which is slow to
// compile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace ingot::cli {

using Strings = std::vector<std::string>;

struct Argument {
  // A bool is a flag with no value. Strings take one value each time that the flag is given, or as
  // a positional argument all that remain. A function is called with each value.
  using Target = std::variant<bool*, int*, int64_t*, double*, std::string*, Strings*,
                              std::function<void(const std::string&)>>;

  std::string names;  // "-o,--output", or a bare word for a positional argument
  Target target;
  std::string help;
  std::string value_name;  // such as "FILE"
  bool is_required = false;
  // For a function. A switch takes no value, has a --no- form, and passes "true" or "false".
  bool is_switch = false;
  bool may_repeat = false;
};

class Command {
 public:
  virtual ~Command() = default;

  virtual std::vector<Argument> arguments() = 0;  // their targets are the command's own members
  // `words` is the command line after the program's name. A failure throws an Error.
  virtual int run(const Strings& words) = 0;  // gives the exit status
};

struct CommandEntry {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();  // null for a command that Python runs
};

const std::vector<CommandEntry>& command_list();

}  // namespace ingot::cli

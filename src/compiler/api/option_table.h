// CompileOptions as names and text: for the C interface, the program's flags, and a file's record.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/options.h"
#include "ingot/compiler.h"

namespace ingot {

// What an option has a bearing on.
enum class OptionScope : uint8_t {
  kProcess,  // only how this build goes, so no file records it
  kBuild,    // the file that this build makes
  kEngines,  // and any engine that is built from that file later
};

struct Option {
  ingot_option_info info;
  OptionScope scope;
  void (*parse)(const char* name, const std::string& text, CompileOptions& options);
  std::vector<std::string> (*show)(const CompileOptions& options);  // one value, unless a list
};

std::span<const Option> option_table();
const Option* find_option(std::string_view name);

// Raises INGOT_INVALID_ARGUMENT, and changes nothing, for an unknown name or a bad value.
void set_option(CompileOptions& options, std::string_view name, const std::string& value);

}  // namespace ingot

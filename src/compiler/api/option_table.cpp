#include "compiler/api/option_table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "compiler/api/backends.h"
#include "compiler/error.h"
#include "runtime/model.h"

namespace ingot {
namespace {

using Texts = std::vector<std::string>;

[[noreturn]] void reject(const char* name, std::string_view expected, const std::string& text) {
  raise(INGOT_INVALID_ARGUMENT, "{}: expected {}, got '{}'", name, expected, text);
}

template <typename Number>
bool read_number(const std::string& text, Number& value) {
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

template <auto kField>
Texts show_field(const CompileOptions& options) {
  return {fmt::format("{}", options.*kField)};
}

template <auto kField>
constexpr Option flag(const char* name, OptionScope scope, const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& options) {
    if (text != "true" && text != "false") reject(name, "true or false", text);
    options.*kField = text == "true";
  };
  return {{name, help, 1, 0}, scope, parse, show_field<kField>};
}

template <auto kField, int64_t kLeast, int64_t kMost = std::numeric_limits<int32_t>::max()>
constexpr Option integer(const char* name, OptionScope scope, const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& options) {
    int64_t value = 0;
    if (!read_number(text, value) || value < kLeast || value > kMost) {
      reject(name, fmt::format("a whole number from {} to {}", kLeast, kMost), text);
    }
    options.*kField = value;
  };
  return {{name, help, 0, 0}, scope, parse, show_field<kField>};
}

template <auto kField>
constexpr Option text(const char* name, OptionScope scope, const char* help) {
  const auto parse = [](const char* /*name*/, const std::string& text, CompileOptions& options) {
    options.*kField = text;
  };
  return {{name, help, 0, 0}, scope, parse, show_field<kField>};
}

template <auto kField>
constexpr Option list(const char* name, OptionScope scope, const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& options) {
    if (text.empty()) reject(name, "a name", text);
    Texts& values = options.*kField;
    if (std::find(values.begin(), values.end(), text) == values.end()) values.push_back(text);
  };
  const auto show = [](const CompileOptions& options) { return options.*kField; };
  return {{name, help, 0, 1}, scope, parse, show};
}

constexpr Option device(const char* help) {
  const auto parse = [](const char* /*name*/, const std::string& text, CompileOptions& options) {
    raise_if_failed(parse_device(text.c_str(), options.device));
  };
  const auto show = [](const CompileOptions& options) { return Texts{name_of(options.device)}; };
  return {{"device", help, 0, 0}, OptionScope::kBuild, parse, show};
}

constexpr std::string_view kPrecisionNames[] = {"as_written", "fp32", "tf32", "fp16", "bf16"};

constexpr Option precision(const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& options) {
    const auto* found = std::find(std::begin(kPrecisionNames), std::end(kPrecisionNames), text);
    if (found == std::end(kPrecisionNames))
      reject(name, "fp32, tf32, fp16, bf16 or as_written", text);
    options.precision = static_cast<Precision>(found - kPrecisionNames);
  };
  const auto show = [](const CompileOptions& options) {
    return Texts{std::string(kPrecisionNames[static_cast<int>(options.precision)])};
  };
  return {{"precision", help, 0, 0}, OptionScope::kEngines, parse, show};
}

constexpr Option timeout(const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& options) {
    double seconds = 0;
    if (!read_number(text, seconds) || !std::isfinite(seconds) || seconds < 0) {
      reject(name, "a number of seconds, 0 or more", text);
    }
    options.timeout = seconds;
  };
  return {
      {"timeout", help, 0, 0}, OptionScope::kProcess, parse, show_field<&CompileOptions::timeout>};
}

using enum OptionScope;
using O = CompileOptions;

constexpr Option kOptions[] = {
    device("Where the model runs: cpu, cuda or cuda:N"),
    list<&O::targets>(
        "targets", kBuild,
        "An architecture to build an engine for, such as sm_86; default: this host's"),
    precision("fp32, tf32, fp16 or bf16; default: the model's own dtypes"),
    flag<&O::require_full_compilation>("require_full_compilation", kBuild,
                                       "Fail rather than leave any operator to PyTorch"),
    list<&O::torch_executed_ops>("torch_executed_ops", kBuild,
                                 "An operator to leave to PyTorch, such as aten::index_put"),
    list<&O::torch_executed_modules>("torch_executed_modules", kBuild,
                                     "A module to leave to PyTorch, by its path or its class"),
    integer<&O::min_block_size, 1>("min_block_size", kBuild,
                                   "The fewest operators worth compiling between two fallbacks"),
    integer<&O::optimization_level, 0, 5>("optimization_level", kEngines,
                                          "0 to 5: higher levels time more kernels, and 0 none"),
    integer<&O::workspace_size, -1, std::numeric_limits<int64_t>::max()>(
        "workspace_size", kEngines, "The most scratch bytes for one operation; -1 for no limit"),
    timeout("Seconds after which the build fails; 0 for no limit"),
    flag<&O::driver_only>("driver_only", kEngines,
                          "Use no cuBLASLt or cuDNN, so that the file needs only the GPU's driver"),
    flag<&O::cache>("cache", kProcess, "Reuse timings, kernels and engines from earlier builds"),
    text<&O::cache_folder>("cache_folder", kProcess,
                           "Where to keep them; default: ingot/ in the user's cache folder"),
    integer<&O::threads, 0, 4096>("threads", kEngines,
                                  "CPU threads for the compiled model; 0 for every core"),
    text<&O::dump_ir_after>("dump_ir_after", kProcess,
                            "Print the graph after the pass of this name, or after all"),
    integer<&O::rewrite_limit, -1>("rewrite_limit", kBuild,
                                   "Stop optimising after this many rewrites; -1 for no limit"),
};

}  // namespace

std::span<const Option> option_table() {
  return kOptions;
}

const Option* find_option(std::string_view name) {
  for (const Option& option : kOptions) {
    if (option.info.name == name) return &option;
  }
  return nullptr;
}

void set_option(CompileOptions& options, std::string_view name, const std::string& value) {
  if (const Option* option = find_option(name)) {
    return option->parse(option->info.name, value, options);
  }
  std::string names;
  for (const Option& option : kOptions) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", option.info.name);
  }
  raise(INGOT_INVALID_ARGUMENT, "there is no option '{}'; the options are {}", name, names);
}

}  // namespace ingot

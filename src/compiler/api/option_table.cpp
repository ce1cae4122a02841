#include "compiler/api/option_table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <type_traits>

#include "compiler/api/backends.h"
#include "compiler/error.h"
#include "compiler/quantize/quantization.h"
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

// A field of the options, or of their Quantization.
template <typename T>
const T& read(const CompileOptions& options, T CompileOptions::*field) {
  return options.*field;
}
template <typename T>
const T& read(const CompileOptions& options, T Quantization::*field) {
  return quantization_of(options).*field;
}
template <typename T>
T& edit(CompileOptions& options, T CompileOptions::*field) {
  return options.*field;
}
template <typename T>
T& edit(CompileOptions& options, T Quantization::*field) {
  return edit_quantization(options).*field;
}

template <auto kField>
Texts show_field(const CompileOptions& options) {
  return {fmt::format("{}", read(options, kField))};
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
    edit(options, kField) = text;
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

// Each in the order of its enumeration.
constexpr std::string_view kPrecisionNames[] = {"as_written", "fp32", "tf32",
                                                "fp16",       "bf16", "int8"};
constexpr std::string_view kWeightNames[] = {"as_computed", "int8", "int4"};
constexpr std::string_view kClippingNames[] = {"minmax", "percentile", "entropy"};

size_t position_among(std::span<const std::string_view> names, const char* option,
                      const std::string& text) {
  const auto found = std::find(names.begin(), names.end(), text);
  if (found != names.end()) return found - names.begin();
  std::string others;
  for (const std::string_view name : names.subspan(1)) {
    others += fmt::format("{}{}", others.empty() ? "" : ", ", name);
  }
  reject(option, fmt::format("{} or {}", others, names.front()), text);
}

template <auto kField, const auto& kNames>
constexpr Option choice(const char* name, OptionScope scope, const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& options) {
    const size_t position = position_among(kNames, name, text);
    auto& field = edit(options, kField);
    field = static_cast<std::remove_reference_t<decltype(field)>>(position);
  };
  const auto show = [](const CompileOptions& options) {
    return Texts{std::string(kNames[static_cast<int>(read(options, kField))])};
  };
  return {{name, help, 0, 0}, scope, parse, show};
}

template <auto kField, int... kAllowed>
constexpr Option one_of(const char* name, OptionScope scope, const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& options) {
    int value = 0;
    if (!read_number(text, value) || ((value != kAllowed) && ...)) {
      reject(name, "one of" + ((" " + std::to_string(kAllowed)) + ...), text);
    }
    edit(options, kField) = value;
  };
  return {{name, help, 0, 0}, scope, parse, show_field<kField>};
}

template <auto kField, int kLeast, int kMost>
constexpr Option real(const char* name, OptionScope scope, const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& options) {
    double value = 0;
    if (!read_number(text, value) || std::isnan(value) || value < kLeast || value > kMost) {
      reject(name, fmt::format("a number from {} to {}", kLeast, kMost), text);
    }
    edit(options, kField) = value;
  };
  return {{name, help, 0, 0}, scope, parse, show_field<kField>};
}

constexpr Option precision_pins(const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& options) {
    const size_t equals = text.rfind('=');
    const std::string value = text.substr(equals + 1);
    const auto* found = std::find(std::begin(kPrecisionNames), std::end(kPrecisionNames), value);
    const auto precision = static_cast<Precision>(found - kPrecisionNames);
    if (equals == 0 || equals == std::string::npos || found == std::end(kPrecisionNames) ||
        precision == Precision::kAsWritten || precision == Precision::kTf32) {
      reject(name, "NAME=PRECISION, with fp32, fp16, bf16 or int8", text);
    }
    options.precision_pins.push_back({text.substr(0, equals), precision});
  };
  const auto show = [](const CompileOptions& options) {
    Texts texts;
    for (const auto& [pattern, precision] : options.precision_pins) {
      texts.push_back(fmt::format("{}={}", pattern, kPrecisionNames[static_cast<int>(precision)]));
    }
    return texts;
  };
  return {{"precision_pins", help, 0, 1}, OptionScope::kBuild, parse, show};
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

// No stage of a build reads it: the Compiler does, as it is set.
constexpr Option refittable(const char* help) {
  const auto parse = [](const char* name, const std::string& text, CompileOptions& /*options*/) {
    if (text != "true" && text != "false") reject(name, "true or false", text);
  };
  const auto show = [](const CompileOptions& /*options*/) { return Texts(); };
  return {{"refittable", help, 1, 0}, OptionScope::kProcess, parse, show};
}

using enum OptionScope;
using O = CompileOptions;
using Q = Quantization;

constexpr Option kOptions[] = {
    device("Where the model runs: cpu, cuda or cuda:N"),
    list<&O::targets>(
        "targets", kBuild,
        "An architecture to build an engine for, such as sm_86; default: this host's"),
    choice<&O::precision, kPrecisionNames>(
        "precision", kEngines, "fp32, tf32, fp16, bf16 or int8; default: the model's own dtypes"),
    precision_pins("NAME=PRECISION: a module or an operator that is to have another precision"),
    choice<&O::weights, kWeightNames>("weights", kEngines,
                                      "int8 or int4: how to store the weights of matrix products"),
    one_of<&O::weight_group_size, 32, 64, 128, 256>("weight_group_size", kEngines,
                                                    "How many int4 weights share a scale"),
    choice<&Q::clipping, kClippingNames>("calibration_method", kBuild,
                                         "How int8 chooses ranges: minmax, percentile or entropy"),
    real<&Q::percentile, 50, 100>("calibration_percentile", kBuild,
                                  "The percentage of values that the percentile method covers"),
    text<&Q::file>("calibration_file", kProcess,
                   "Where to keep the calibration; with no calibration inputs, where to read it"),
    real<&Q::smoothing, 0, 1>("smoothing", kBuild,
                              "0 to 1: how much of int8 activations' outliers moves into weights"),
    one_of<&Q::weight_run, 0, 4, 8, 16>(
        "int8_run", kBuild,
        "0, 4, 8 or 16: longer is faster on AVX2, and 0 leaves int8 weights all their range"),
    real<&Q::max_error, 0, 1>("max_error", kBuild,
                              "Raise layers until this error holds on the calibration inputs"),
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
    refittable("Keep the exported graph in the file, so that it can take new weights; default: on"),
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

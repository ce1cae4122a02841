// A Calibration as JSON.
#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/error.h"
#include "compiler/frontend/json_text.h"
#include "compiler/quantize/quantization.h"

namespace ingot {
namespace {

using frontend::json_array;
using frontend::json_object;
using frontend::json_string;
using Json = nlohmann::json;

constexpr int kVersion = 1;

void check(bool holds, std::string_view what) {
  if (!holds) raise(INGOT_BAD_FILE, "not a calibration file: expected {}", what);
}

const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  const auto found = object.find(key);
  return found != object.end() ? *found : kAbsent;
}

std::vector<float> read_numbers(const Json& list, const std::string& name) {
  const std::string what = fmt::format("lists of finite numbers for '{}'", name);
  check(list.is_array() || list.is_null(), what);
  std::vector<float> numbers;
  for (const Json& number : list) {
    check(number.is_number() && std::isfinite(number.get<float>()), what);
    numbers.push_back(number.get<float>());
  }
  return numbers;
}

ActivationRange read_range(const Json& json, const std::string& name) {
  ActivationRange range = {read_numbers(member(json, "low"), name),
                           read_numbers(member(json, "high"), name),
                           read_numbers(member(json, "mean"), name)};
  bool is_sound = !range.low.empty() && range.low.size() == range.high.size();
  for (size_t i = 0; is_sound && i < range.low.size(); ++i) {
    is_sound = range.low[i] <= range.high[i];
  }
  check(is_sound, fmt::format("a 'high' at or above each 'low' for '{}'", name));
  return range;
}

void read_budget(const Json& json, Calibration& calibration) {
  check(member(json, "max_error").is_number() && member(json, "raised").is_array(),
        "'max_error' and 'raised' in the budget");
  calibration.max_error = member(json, "max_error").get<double>();
  if (member(json, "error").is_number() && member(json, "settings").is_string()) {
    calibration.error = member(json, "error").get<double>();
    calibration.settings = member(json, "settings").get<std::string>();
  }
  for (const Json& name : member(json, "raised")) {
    check(name.is_string(), "the names of layers in 'raised'");
    calibration.raised.push_back(name.get<std::string>());
  }
}

std::string write_numbers(const std::vector<float>& numbers) {
  std::string text;
  for (const float number : numbers) text += fmt::format("{}{}", text.empty() ? "" : ",", number);
  return "[" + text + "]";
}

}  // namespace

Calibration parse_calibration(std::string_view text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  check(json.is_object(), "a JSON object");
  const Json& version = member(json, "ingot_calibration");
  check(version.is_number() && version.get<double>() == kVersion, "\"ingot_calibration\": 1");
  const Json& ranges = member(json, "ranges");
  check(ranges.is_object(), "an object of 'ranges'");

  Calibration calibration;
  for (auto entry = ranges.begin(); entry != ranges.end(); ++entry) {
    calibration.ranges[entry.key()] = read_range(*entry, entry.key());
  }
  if (const Json& budget = member(json, "budget"); !budget.is_null()) {
    read_budget(budget, calibration);
  }
  return calibration;
}

// A line for each range, so that people can edit and compare files.
std::string to_string(const Calibration& calibration) {
  std::string text = fmt::format("{{\"ingot_calibration\": {},\n", kVersion);
  if (calibration.max_error > 0) {
    const std::optional<double>& error = calibration.error;
    std::vector<std::string> names = calibration.raised;
    for (std::string& name : names) name = json_string(name);
    text += fmt::format("\"budget\": {},\n",
                        json_object({{"max_error", fmt::format("{}", calibration.max_error)},
                                     {"error", error ? fmt::format("{}", *error) : ""},
                                     {"settings", error ? json_string(calibration.settings) : ""},
                                     {"raised", json_array(names)}}));
  }
  text += "\"ranges\": {";
  for (const auto& [name, range] : calibration.ranges) {
    text += fmt::format("{}\n{}: {}", text.back() == '{' ? "" : ",", json_string(name),
                        json_object({{"low", write_numbers(range.low)},
                                     {"high", write_numbers(range.high)},
                                     {"mean", write_numbers(range.mean)}}));
  }
  return text + "\n}}\n";
}

}  // namespace ingot

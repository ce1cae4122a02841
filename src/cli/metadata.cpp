#include "cli/metadata.h"

#include <nlohmann/json.hpp>

#include "cli/files.h"
#include "cli/text.h"

namespace ingot::cli {
namespace {

using Json = nlohmann::json;

// Tells the Python package which assets to give back as text, and which as JSON.
constexpr const char* kFormsAsset = "ingot.python.metadata";

Json parse_object(std::string_view text, const std::string& what) {
  constexpr int kMaxDepth = 64;
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxDepth) stop(INGOT_BAD_FILE, "{} is nested more than {} deep", what, kMaxDepth);
    return true;
  };
  try {
    Json json = Json::parse(text, limit_depth);
    if (json.is_object()) return json;
    stop(INGOT_BAD_FILE, "{}: expected a JSON object, got JSON's {}", what, json.type_name());
  } catch (const Json::exception& error) {
    stop(INGOT_BAD_FILE, "{} is not JSON: {}", what, error.what());
  }
}

[[noreturn]] void reject(const std::string& key, const char* expected, const Json& value) {
  stop(INGOT_INVALID_ARGUMENT, "preprocess: '{}': expected {}, got {}", key, expected,
       value.dump());
}

bool is_whole(const Json& value, int64_t least, int64_t most) {
  return value.is_number_integer() && value.get<int64_t>() >= least && value.get<int64_t>() <= most;
}

Extent read_extent(const std::string& key, const Json& value) {
  constexpr int64_t kLongest = 1 << 14;
  const Json pair = value.is_array() ? value : Json::array({value, value});
  if (pair.size() != 2 || !is_whole(pair[0], 1, kLongest) || !is_whole(pair[1], 1, kLongest)) {
    reject(key, "a size from 1 to 16384, or [height, width]", value);
  }
  return {pair[0].get<int64_t>(), pair[1].get<int64_t>()};
}

std::array<double, 3> read_channels(const std::string& key, const Json& value) {
  const Json list = value.is_array() ? value : Json::array({value});
  std::array<double, 3> numbers = {};
  for (size_t channel = 0; channel < numbers.size(); ++channel) {
    if ((list.size() != 1 && list.size() != 3) || !list[channel % list.size()].is_number()) {
      reject(key, "one number or three", value);
    }
    numbers[channel] = list[channel % list.size()].get<double>();
    if (key == "std" && numbers[channel] <= 0) reject(key, "numbers above 0", value);
  }
  return numbers;
}

void read_setting(const std::string& key, const Json& value, Preprocess& settings) {
  if (key == "resize" && !value.is_array()) {
    settings.shorter_side = read_extent(key, value).height;
  } else if (key == "resize") {
    settings.resize = read_extent(key, value);
  } else if (key == "crop") {
    settings.crop = read_extent(key, value);
  } else if (key == "letterbox") {
    settings.letterbox = read_extent(key, value);
  } else if (key == "fill") {
    if (!is_whole(value, 0, 255)) reject(key, "a whole number from 0 to 255", value);
    settings.fill = value.get<uint8_t>();
  } else if (key == "interpolation") {
    if (value != "bilinear" && value != "bicubic") reject(key, "bilinear or bicubic", value);
    settings.interpolation =
        value == "bicubic" ? Interpolation::kBicubic : Interpolation::kBilinear;
  } else if (key == "mean" || key == "std") {
    (key == "mean" ? settings.mean : settings.deviation) = read_channels(key, value);
  } else {
    stop(INGOT_INVALID_ARGUMENT,
         "preprocess: expected resize, crop, letterbox, fill, interpolation, mean or std, got '{}'",
         key);
  }
}

Strings read_lines(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.ends_with('\n')) text.remove_suffix(1);
  Strings lines;
  for (const std::string_view line : split(text, '\n')) {
    lines.emplace_back(line.substr(0, line.find('\r')));
  }
  return lines;
}

}  // namespace

Assets read_metadata(const std::string& path) {
  const Json json = parse_object(InputFile(path).contents(), "'" + path + "'");
  Assets assets;
  Json forms = Json::object();
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    if (entry.key().starts_with("ingot.")) {
      stop(INGOT_INVALID_ARGUMENT, "'{}': names that begin with 'ingot.' are reserved, got '{}'",
           path, entry.key());
    }
    assets[entry.key()] = entry->is_string() ? entry->get<std::string>() : entry->dump();
    forms[entry.key()] = entry->is_string() ? "text" : "json";
  }
  assets[kFormsAsset] = forms.dump();
  return assets;
}

Preprocess parse_preprocess(std::string_view asset) {
  const Json json = parse_object(asset, "the asset 'preprocess'");
  Preprocess settings;
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    read_setting(entry.key(), *entry, settings);
  }
  return settings;
}

Strings parse_labels(std::string_view asset) {
  const Json json = Json::parse(asset, nullptr, /*allow_exceptions=*/false);
  if (!json.is_structured()) return read_lines(asset);
  Strings labels;
  for (size_t index = 0; index < json.size(); ++index) {
    const std::string key = std::to_string(index);
    if (json.is_object() && !json.contains(key)) {
      stop(INGOT_INVALID_ARGUMENT, "labels: expected one for each index, got none for {}", index);
    }
    const Json& label = json.is_object() ? json[key] : json[index];
    if (!label.is_string())
      stop(INGOT_INVALID_ARGUMENT, "labels: expected text at index {}", index);
    labels.push_back(label.get<std::string>());
  }
  return labels;
}

}  // namespace ingot::cli

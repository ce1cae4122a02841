#include "compiler/frontend/json_text.h"

#include "compiler/error.h"

namespace ingot::frontend {
namespace {

// As text, because JSON has no infinity or NaN and does not tell 1.0 from 1.
std::string json_real(double value) {
  return json_string(fmt::format("{}", value));
}

}  // namespace

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(letter));
      continue;
    }
    if (letter == '"' || letter == '\\') json += '\\';
    json += letter;
  }
  return json + '"';
}

std::string json_array(const std::vector<std::string>& items) {
  std::string json = "[";
  for (const std::string& item : items) {
    if (json.size() > 1) json += ',';
    json += item;
  }
  return json + ']';
}

std::string json_object(std::initializer_list<std::pair<std::string_view, std::string>> members) {
  std::string json = "{";
  for (const auto& [name, value] : members) {
    if (value.empty()) continue;
    if (json.size() > 1) json += ',';
    json += json_string(name) + ':' + value;
  }
  return json + '}';
}

std::string json_literal(const Argument& argument) {
  using Kind = Argument::Kind;
  switch (argument.kind) {
    case Kind::kNone: return "null";
    case Kind::kBool: return argument.integer != 0 ? "true" : "false";
    case Kind::kInt: return std::to_string(argument.integer);
    case Kind::kFloat: return json_object({{"float", json_real(argument.real)}});
    case Kind::kComplex:
      return json_object({{"complex", json_array({json_real(argument.items[0].real),
                                                  json_real(argument.items[1].real)})}});
    case Kind::kString: return json_string(argument.text);
    case Kind::kDType: return json_object({{"dtype", json_string(argument.dtype.name())}});
    case Kind::kSetting: return json_object({{argument.setting, json_string(argument.text)}});
    case Kind::kList: {
      std::vector<std::string> items;
      items.reserve(argument.items.size());
      for (const Argument& item : argument.items) items.push_back(json_literal(item));
      return json_array(items);
    }
    case Kind::kGraph: refuse("it takes a function as an argument");
    default: refuse("it takes an argument that cannot be saved ({})", argument.text);
  }
}

std::string json_foreign_dtype(const SourceDType& dtype) {
  return dtype.foreign != nullptr ? json_string(dtype.foreign) : "";
}

}  // namespace ingot::frontend

// A file's report, as the views of `inspect` read it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "cli/commands.h"

namespace ingot::cli {

using Json = nlohmann::json;

inline Json report_of(const Model& model) {
  Json report = Json::parse(model.asset("ingot.report").value_or("{}"), nullptr, false);
  if (!report.is_object()) stop(INGOT_BAD_FILE, "the file's report is not a JSON object");
  return report;
}

// A report from another release may lack a key, which then reads as null.
inline const Json& field(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

inline std::string text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
}

inline std::string text(const Json& object, const char* key) {
  return text(field(object, key));
}

struct Trace;

std::string html_page(const Json& report, const std::string& title, const Trace* trace);
std::string dot_graph(const Json& report);

}  // namespace ingot::cli

#include "cli/inspect.h"

#include <map>
#include <nlohmann/json.hpp>

#include "cli/text.h"

namespace ingot::cli {
namespace {

using Json = nlohmann::json;

Json report_of(const Model& model) {
  Json report = Json::parse(model.asset("ingot.report").value_or("{}"), nullptr, false);
  if (!report.is_object()) stop(INGOT_BAD_FILE, "the file's report is not a JSON object");
  return report;
}

// A report from another release may lack a key, which then reads as null.
const Json& field(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

std::string text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
}

std::string text(const Json& object, const char* key) {
  return text(field(object, key));
}

std::string shape_text(const Json& tensor) {
  std::string sizes;
  for (size_t axis = 0; axis < field(tensor, "shape").size(); ++axis) {
    const Json& least = tensor.at("min_shape").at(axis);
    const Json& most = tensor.at("max_shape").at(axis);
    sizes += (axis > 0 ? ", " : "") + text(least) + (least == most ? "" : ".." + text(most));
  }
  return sizes;
}

std::string fallback_text(const Json& fallback) {
  std::string place;
  if (!text(fallback, "module").empty()) place += " in " + text(fallback, "module");
  if (!text(fallback, "source").empty()) place += " at " + text(fallback, "source");
  return fmt::format("{}{}: {}", text(fallback, "operator"), place, text(fallback, "reason"));
}

void print_partition(const Json& method) {
  fmt::print("\n{}: {} of {} operators compiled\n", text(method, "name"), text(method, "compiled"),
             text(method, "operators"));
  for (const Json& segment : field(method, "segments")) {
    fmt::print("  segment   {}: {} to {} ({})\n", text(segment, "executor"), text(segment, "first"),
               text(segment, "last"), text(segment, "operators"));
  }
  for (const Json& fallback : field(method, "fallbacks")) {
    fmt::print("  fallback  {}\n", fallback_text(fallback));
  }
}

void print_plan(const Json& engine, const Json& plan, bool with_steps) {
  fmt::print("\n{} on {}\n", text(plan, "name"), text(engine, "target"));
  for (const std::string role : {"input", "output"}) {
    for (const Json& tensor : field(plan, (role + "s").c_str())) {
      fmt::print("  {:8}  {}: {} [{}]{}\n", role, text(tensor, "name"), text(tensor, "dtype"),
                 shape_text(tensor), tensor.contains("is_mutated") ? ", written to" : "");
    }
  }
  const auto bytes = [&](const char* key) { return bytes_text(plan.value(key, uint64_t{0})); };
  fmt::print("  memory    weights {}, state {}, arena {}\n", bytes("weight_bytes"),
             bytes("state_bytes"), bytes("arena_bytes"));

  std::map<std::string, int> kernels;
  for (const Json& step : field(plan, "steps")) ++kernels[text(step, "kernel")];
  std::string counts;
  for (const auto& [kernel, count] : kernels) counts += fmt::format(", {} {}", count, kernel);
  fmt::print("  steps     {} in all{}\n", field(plan, "steps").size(), counts);
  if (!with_steps) return;
  for (const Json& step : field(plan, "steps")) {
    fmt::print("    {}  {}  {}\n", text(step, "label"), text(step, "module"), text(step, "source"));
  }
}

void inspect(const std::string& path, bool as_json, bool with_steps) {
  const Model model(path, {.device = "none"});
  Json report = report_of(model);
  size_t file_bytes = 0;
  ingot_model_bytes(model.raw(), &file_bytes);
  Json& assets = report["assets"] = Json::object();
  for (const std::string& name : model.asset_names()) {
    if (!name.starts_with("ingot.")) assets[name] = model.asset(name)->size();
  }
  if (as_json) {
    report["file_bytes"] = file_bytes;
    return fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
  }

  fmt::print("{}: {}, from Ingot {}, precision {}\n", path, bytes_text(file_bytes),
             text(field(report, "versions"), "ingot"), text(field(report, "options"), "precision"));
  for (auto asset = assets.begin(); asset != assets.end(); ++asset) {
    fmt::print("  asset     {} ({})\n", asset.key(), bytes_text(asset->get<uint64_t>()));
  }
  for (const Json& method : field(report, "methods")) print_partition(method);
  for (const Json& engine : field(report, "engines")) {
    for (const Json& plan : field(engine, "methods")) print_plan(engine, plan, with_steps);
  }
  for (const Json& warning : field(report, "warnings"))
    fmt::print("\nwarning: {}\n", text(warning));
}

class InspectCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"model", &path_, "An .ingot file", "FILE", /*is_required=*/true},
        {"--json", &as_json_, "Print the whole report as JSON"},
        {"--steps", &with_steps_, "List every step"},
    };
  }

  int run(const Strings& /*words*/) override {
    inspect(path_, as_json_, with_steps_);
    return 0;
  }

 private:
  std::string path_;
  bool as_json_ = false;
  bool with_steps_ = false;
};

}  // namespace

void print_warnings(const Model& model) {
  const Json report = report_of(model);
  bool needs_pytorch = false;
  for (const Json& method : field(report, "methods")) {
    for (const Json& fallback : field(method, "fallbacks")) {
      fmt::print(stderr, "left to PyTorch: {}\n", fallback_text(fallback));
      needs_pytorch = true;
    }
  }
  if (needs_pytorch) fmt::print(stderr, "warning: this file will need PyTorch to run\n");
  for (const Json& warning : field(report, "warnings")) {
    fmt::print(stderr, "warning: {}\n", text(warning));
  }
}

std::unique_ptr<Command> make_inspect() {
  return std::make_unique<InspectCommand>();
}

}  // namespace ingot::cli

#include "cli/inspect.h"

#include <map>

#include "cli/call.h"
#include "cli/files.h"
#include "cli/report.h"
#include "cli/text.h"
#include "cli/trace.h"

namespace ingot::cli {
namespace {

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
    fmt::print("    {}  {}  {}  {}\n", text(step, "precision"), text(step, "label"),
               text(step, "module"), text(step, "source"));
  }
}

Json whole_report(const Model& model) {
  Json report = report_of(model);
  size_t file_bytes = 0;
  ingot_model_bytes(model.raw(), &file_bytes);
  report["file_bytes"] = file_bytes;
  Json& assets = report["assets"] = Json::object();
  for (const std::string& name : model.asset_names()) {
    if (!name.starts_with("ingot.")) assets[name] = model.asset(name)->size();
  }
  return report;
}

Json predict_memory(const Model& model, const CallArguments& call) {
  const size_t index = call.method.empty() ? 0 : model.find_method(call.method);
  const MethodInfo method = model.method(index);
  const Strings given = match_inputs(method, call.inputs, /*may_be_fewer=*/true);
  std::vector<ingot_tensor> inputs;
  for (const ingot_tensor_info& info : method.inputs) {
    const std::string& spelt = given[inputs.size()];
    const std::optional<Tensor::Shape> shape =
        spelt.empty() ? Tensor::Shape(info.opt_shape, info.opt_shape + info.rank)
                      : parse_shape(spelt);
    if (!shape || shape->size() > INGOT_MAX_RANK) {
      stop(INGOT_INVALID_ARGUMENT, "--input: expected a shape such as 8x3x224x224, got '{}'",
           spelt);
    }
    ingot_tensor& input = inputs.emplace_back();
    input.dtype = info.dtype;
    input.rank = static_cast<int32_t>(shape->size());
    std::copy(shape->begin(), shape->end(), input.shape);
  }
  ingot_memory_info memory = {sizeof memory};
  check(ingot_model_predict_memory(model.raw(), index, inputs.data(), inputs.size(), &memory));
  return {{"weight_bytes", memory.weight_bytes},
          {"state_bytes", memory.state_bytes},
          {"arena_bytes", memory.arena_bytes},
          {"output_bytes", memory.output_bytes},
          {"is_data_dependent", memory.is_data_dependent != 0}};
}

void print_prediction(const Json& memory) {
  const auto bytes = [&](const char* key) { return bytes_text(memory.at(key).get<uint64_t>()); };
  fmt::print(
      "\nfor these shapes: weights {}, and for each session state {}, arena {}, outputs {}{}\n",
      bytes("weight_bytes"), bytes("state_bytes"), bytes("arena_bytes"), bytes("output_bytes"),
      memory.at("is_data_dependent") ? ", where sizes from the data are typical" : "");
}

void print_summary(const std::string& path, const Json& report, bool with_steps) {
  fmt::print("{}: {}, from Ingot {}, precision {}\n", path,
             bytes_text(report.at("file_bytes").get<uint64_t>()),
             text(field(report, "versions"), "ingot"), text(field(report, "options"), "precision"));
  const Json& assets = report.at("assets");
  for (auto asset = assets.begin(); asset != assets.end(); ++asset) {
    fmt::print("  asset     {} ({})\n", asset.key(), bytes_text(asset->get<uint64_t>()));
  }
  for (const Json& method : field(report, "methods")) print_partition(method);
  for (const Json& engine : field(report, "engines")) {
    for (const Json& plan : field(engine, "methods")) print_plan(engine, plan, with_steps);
  }
  if (report.contains("memory")) print_prediction(report["memory"]);
  for (const Json& warning : field(report, "warnings"))
    fmt::print("\nwarning: {}\n", text(warning));
}

class InspectCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"model", &call_.model, "An .ingot file", "FILE", /*is_required=*/true},
        {"--json", &as_json_, "Print the whole report as JSON"},
        {"--steps", &with_steps_, "List every step"},
        {"--dot", &as_dot_, "Print the graph for Graphviz"},
        {"--html", &as_html_, "Print a web page, with times if the model can run here"},
        {"-o,--output", &output_, "Write the JSON, graph or page to a file", "FILE"},
        {"--trace", &trace_, "Take the page's times from this trace", "FILE"},
        {"-i,--input", &call_.inputs, "A shape to predict memory for, as 8x3x224x224",
         "[NAME=]SHAPE"},
        {"--method", &call_.method, "The one to predict or time; default: the first"},
    };
  }

  int run(const Strings& /*words*/) override {
    const int forms = int{as_json_} + int{as_dot_} + int{as_html_};
    if (forms > 1 || (forms == 0 && !output_.empty())) {
      stop(INGOT_INVALID_ARGUMENT, "expected one of --json, --dot and --html");
    }
    if (!trace_.empty() && !as_html_) stop(INGOT_INVALID_ARGUMENT, "--trace goes with --html");
    const Model model(call_.model, {.device = "none"});
    Json report = whole_report(model);
    if (!call_.inputs.empty()) report["memory"] = predict_memory(model, call_);

    if (forms == 0) {
      print_summary(call_.model, report, with_steps_);
    } else if (output_.empty()) {
      fmt::print("{}", render(report));
    } else {
      write_output("--output", output_, render(report), call_.model);
    }
    return 0;
  }

 private:
  std::string render(const Json& report) const {
    if (as_json_) return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
    if (as_dot_) return dot_graph(report);
    const std::optional<Trace> trace = find_times();
    const std::string title = call_.model.substr(call_.model.rfind('/') + 1);
    return html_page(report, title, trace ? &*trace : nullptr);
  }

  std::optional<Trace> find_times() const {
    if (!trace_.empty()) return parse_trace(InputFile(trace_).contents(), trace_);
    try {
      return parse_trace(Call(call_, /*invents_inputs=*/true).trace(), call_.model);
    } catch (const Error& error) {
      fmt::print(stderr, "note: the page has no times; give --trace for them. {}\n", error.what());
      return std::nullopt;
    }
  }

  CallArguments call_;
  bool as_json_ = false;
  bool with_steps_ = false;
  bool as_dot_ = false;
  bool as_html_ = false;
  std::string output_;
  std::string trace_;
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

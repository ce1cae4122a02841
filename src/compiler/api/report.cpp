#include "compiler/api/report.h"

#include <nlohmann/json.hpp>

#include "compiler/api/option_table.h"
#include "compiler/api/step_facts.h"

namespace ingot {
namespace {

using Json = nlohmann::json;

Json parse_object(const std::string& text) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return json.is_object() ? json : Json::object();
}

// Names and paths from a model need not be UTF-8.
std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json describe(const PlanTensor& port) {
  Json json;
  json["name"] = port.name;
  json["dtype"] = name_of(port.tensor.dtype);
  for (const char* key : {"shape", "min_shape", "opt_shape", "max_shape"})
    json[key] = Json::array();
  for (const Size& size : port.tensor.shape) {
    const Range range = size.range();
    json["shape"].push_back(size.is_constant() ? Json(size.value()) : Json(size.to_string()));
    json["min_shape"].push_back(std::max<int64_t>(range.min, 0));
    json["opt_shape"].push_back(size.hint());
    json["max_shape"].push_back(range.max == kUnbounded ? Json() : Json(range.max));
  }
  if (port.is_mutated) json["is_mutated"] = true;
  return json;
}

Json describe(const Step& step, const StepFacts& facts) {
  Json json;
  json["kernel"] = kernel_name(step);
  json["label"] = step.label;
  json["module"] = step.origin != nullptr ? step.origin->module : "";
  json["source"] = step.origin != nullptr ? step.origin->source : "";
  json["flops"] = step.flops.hint();
  json["after"] = facts.after;
  json["precision"] = facts.precision;
  json["result"] = facts.result;
  json["live_bytes"] = facts.live_bytes;
  return json;
}

Json describe_ports(const std::vector<PlanTensor>& ports) {
  Json list = Json::array();
  for (const PlanTensor& port : ports) list.push_back(describe(port));
  return list;
}

Json describe_steps(const Plan& plan) {
  const std::vector<StepFacts> facts = find_step_facts(plan);
  Json list = Json::array();
  for (size_t i = 0; i < facts.size(); ++i) list.push_back(describe(plan.steps[i], facts[i]));
  return list;
}

}  // namespace

std::string report_engine(const CompiledEngine& engine, std::span<const PlanFootprint> footprints) {
  Json json;
  json["device"] = engine.device == INGOT_CPU ? "cpu" : "cuda";
  json["target"] = engine.target;
  json["version"] = engine.version;
  Json& methods = json["methods"] = Json::array();
  for (size_t index = 0; index < engine.plans.size(); ++index) {
    const Plan& plan = engine.plans[index];
    Json method;
    method["name"] = plan.method;
    method["inputs"] = describe_ports(plan.inputs);
    method["outputs"] = describe_ports(plan.outputs);
    method["steps"] = describe_steps(plan);
    method["weight_bytes"] = footprints[index].weight_bytes;
    method["state_bytes"] = footprints[index].state_bytes;
    method["arena_bytes"] = footprints[index].arena_bytes;
    methods.push_back(std::move(method));
  }
  return dump(json);
}

std::string complete_report(const std::string& earlier, const CompileOptions& options,
                            const std::vector<std::string>& engines) {
  Json json = parse_object(earlier);
  if (!json["versions"].is_object()) json["versions"] = Json::object();
  json["versions"]["ingot"] = ingot_version();
  json["versions"]["format"] = format::kFormatVersion;
  Json& settings = json["options"] = Json::object();
  for (const Option& option : option_table()) {
    if (option.scope == OptionScope::kProcess) continue;
    const std::vector<std::string> values = option.show(options);
    settings[option.info.name] = option.info.is_list != 0 ? Json(values) : Json(values.front());
  }
  json["engines"] = Json::array();
  for (const std::string& engine : engines) json["engines"].push_back(parse_object(engine));
  return dump(json);
}

std::string merge_reports(const std::string& first, const std::string& second) {
  if (first.empty() || second.empty()) return first + second;
  Json json = parse_object(first);
  const Json other = parse_object(second);
  for (auto entry = other.begin(); entry != other.end(); ++entry) {
    Json& ours = json[entry.key()];
    if (ours.is_array() && entry->is_array()) {
      ours.insert(ours.end(), entry->begin(), entry->end());
    } else {
      ours = *entry;
    }
  }
  return dump(json);
}

}  // namespace ingot

#include "cli/trace.h"

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/statistics.h"

namespace ingot::cli {

using Json = nlohmann::json;

double Trace::seconds() const {
  double total = 0;
  for (const TimedStep& step : steps) total += step.seconds;
  return total;
}

std::string Trace::to_json() const {
  Json json = {{"method", method}, {"device", device}, {"seconds", seconds()}};
  Json& list = json["steps"] = Json::array();
  for (const TimedStep& step : steps) {
    list.push_back({{"kernel", step.kernel},
                    {"label", step.tactic},
                    {"module", step.modules},
                    {"seconds", step.seconds},
                    {"flops", step.flops},
                    {"bytes", step.bytes},
                    {"flops_per_second", step.seconds > 0 ? step.flops / step.seconds : 0}});
  }
  return json.dump(2);
}

Trace parse_trace(std::string_view text, const std::string& name) try {
  const Json json = Json::parse(text);
  Trace trace = {json.at("otherData").at("method"), json.at("otherData").at("device")};
  std::vector<std::vector<double>> samples;
  for (const Json& event : json.at("traceEvents")) {
    const Json& details = event.at("args");
    const size_t index = details.at("step");
    if (index == trace.steps.size()) {
      trace.steps.push_back({event.at("cat"), event.at("name"), details.at("modules"), 0,
                             details.at("flops"), details.at("bytes")});
      samples.emplace_back();
    }
    if (index >= samples.size()) stop(INGOT_BAD_FILE, "'{}': its steps are out of order", name);
    samples[index].push_back(1e-6 * event.at("dur").get<double>());
  }
  for (size_t i = 0; i < samples.size(); ++i) trace.steps[i].seconds = percentile(samples[i], 0.5);
  return trace;
} catch (const Json::exception& error) {
  stop(INGOT_BAD_FILE, "'{}' is not a trace that Ingot recorded: {}", name, error.what());
}

}  // namespace ingot::cli

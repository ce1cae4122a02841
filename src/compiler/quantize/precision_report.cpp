#include <set>

#include "compiler/error.h"
#include "compiler/frontend/json_text.h"
#include "compiler/passes/origins.h"
#include "compiler/quantize/precision_plan.h"

namespace ingot {
namespace {

using frontend::json_array;
using frontend::json_object;
using frontend::json_string;

std::string list_of(std::vector<std::string> texts) {
  for (std::string& text : texts) text = json_string(text);
  return json_array(texts);
}

std::string describe(const Layer& layer) {
  const Node& node = *layer.node;
  const Origin origin = node.origin != nullptr ? *node.origin : Origin{};
  const std::string precision = precision_name(node.inputs[0].dtype());
  const std::string weights =
      node.op == Op::kQuantizedMatMul ? fmt::format("int{}", node.get(attr::kBits)) : precision;
  return json_object({{"name", json_string(layer.name)},
                      {"modules", list_of(modules_of(node))},
                      {"operator", json_string(origin.op)},
                      {"source", json_string(origin.source)},
                      {"precision", json_string(precision)},
                      {"weights", layer.has_constant_weight ? json_string(weights) : ""}});
}

}  // namespace

std::string report_precision(const Program& optimized, const Calibration* calibration,
                             const std::vector<std::string>& warnings) {
  std::set<std::string> seen;
  std::vector<std::string> layers;
  for (const Layer& layer : find_layers(optimized)) {
    if (seen.insert(layer.name).second) layers.push_back(describe(layer));
  }
  std::string budget;
  if (calibration != nullptr && calibration->max_error > 0) {
    budget = json_object({{"max_error", fmt::format("{}", calibration->max_error)},
                          {"error", fmt::format("{}", calibration->error)},
                          {"raised", list_of(calibration->raised)}});
  }
  return json_object({{"precision", json_object({{"layers", json_array(layers)}})},
                      {"budget", budget},
                      {"warnings", list_of(warnings)}});
}

}  // namespace ingot

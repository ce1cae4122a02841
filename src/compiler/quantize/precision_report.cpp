#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "compiler/frontend/json_text.h"
#include "compiler/passes/origins.h"
#include "compiler/passes/patterns.h"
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

// Zero unless `layer` has the weights of weight_only.h.
int weight_bits(const Node& layer, const Graph& graph) {
  if (layer.op == Op::kQuantizedMatMul) return layer.get(attr::kBits);
  if (layer.op != Op::kGather || layer.results[0].dtype != DType::kUInt8) return 0;
  const bool unpacks = std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const NodePtr& x) {
    return x->origin == layer.origin && is(x->result(), ScalarFn::kShiftRight);
  });
  return unpacks ? 4 : 8;
}

std::string describe(const Layer& layer, const Graph& graph) {
  const Node& node = *layer.node;
  const Origin origin = node.origin != nullptr ? *node.origin : Origin{};
  const int bits = weight_bits(node, graph);
  const bool is_unpacked = bits != 0 && node.op == Op::kGather;
  const std::string precision =
      precision_name(is_unpacked ? DType::kFloat32 : node.inputs[0].dtype());
  const std::string weights = bits != 0 ? fmt::format("int{}", bits) : precision;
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
  const std::vector<const Graph*> graphs = graphs_of(optimized);
  for (const Layer& layer : find_layers(optimized)) {
    if (seen.insert(layer.name).second) layers.push_back(describe(layer, *graphs[layer.graph]));
  }
  std::string budget;
  if (calibration != nullptr && calibration->max_error > 0) {
    const std::optional<double>& error = calibration->error;
    budget = json_object({{"max_error", fmt::format("{}", calibration->max_error)},
                          {"error", error ? fmt::format("{}", *error) : ""},
                          {"raised", list_of(calibration->raised)}});
  }
  return json_object({{"precision", json_object({{"layers", json_array(layers)}})},
                      {"budget", budget},
                      {"warnings", list_of(warnings)}});
}

}  // namespace ingot

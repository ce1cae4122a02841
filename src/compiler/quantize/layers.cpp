#include "compiler/quantize/layers.h"

#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "compiler/passes/origins.h"
#include "compiler/passes/patterns.h"
#include "compiler/quantize/codes.h"
#include "compiler/quantize/weight_set.h"

namespace ingot {
namespace {

// Shorter sums are geometry or colour conversion, where integers gain nothing and errors matter.
constexpr int64_t kShortestSum = 8;

bool is_embedding(const Node& node) {
  return node.op == Op::kGather && node.origin != nullptr &&
         node.origin->op.starts_with("aten.embedding.");
}

bool is_layer(const Node& node) {
  return node.op == Op::kMatMul || node.op == Op::kConv || node.op == Op::kAttention ||
         node.op == Op::kQuantizedMatMul || is_embedding(node);
}

// For the layers of one graph, in order.
class Namer {
 public:
  std::string name(const Node& node, bool has_weight) {
    const std::vector<std::string> modules = modules_of(node);
    std::string name = modules.front().empty() ? "(model)" : modules.front();
    // A count of the module's layers would change with what has been merged or recognised.
    if (node.origin != nullptr && (!has_weight || modules_.contains(modules.front())))
      name += "#" + node.origin->node;
    if (has_weight) modules_.insert(modules.begin(), modules.end());
    if (const int count = ++counts_[name]; count > 1) name += fmt::format("#{}", count);
    return name;
  }

 private:
  std::set<std::string> modules_;
  std::map<std::string, int> counts_;
};

// Two methods may be different modules whose paths are alike. Their weights tell them apart.
class Owners {
 public:
  void add(const std::string& name, Value weight, const std::string& method) {
    methods_[name][weight].insert(method);
  }

  // It does not depend on the order of the methods.
  std::string full_name(const std::string& name, Value weight) const {
    const auto& by_weight = methods_.at(name);
    if (by_weight.size() == 1) return name;
    std::string owners;
    for (const std::string& method : by_weight.at(weight)) {
      owners += (owners.empty() ? "" : "+") + method;
    }
    return fmt::format("{}/{}", owners, name);
  }

 private:
  std::map<std::string, std::unordered_map<Value, std::set<std::string>>> methods_;
};

// The convolution that makes `value`, with its bias, for one reader alone.
const Node* private_conv(const Uses& uses, Value value) {
  if (uses.count(value) != 1) return nullptr;
  if (is(value, ScalarFn::kAdd) && varies_only_along(operand(value, 1), 1)) value = operand(value);
  return value.op() == Op::kConv && uses.count(value) == 1 ? value.node : nullptr;
}

// Where two convolutions are added, the deeper takes the sum as its epilogue, and the other's
// result is stored.
void add_shortcuts(const Graph& graph, std::vector<Site>& sites) {
  const Uses uses(graph);
  std::unordered_map<const Node*, int> depths;
  std::unordered_map<const Node*, Layer> layers;
  for (const Site& site : sites) layers.emplace(site.layer.node, site.layer);
  for (const NodePtr& node : graph.nodes) {
    int depth = 0;
    for (const Value input : node->inputs) depth = std::max(depth, depths.at(input.node));
    depths[node.get()] = depth + (node->op == Op::kConv ? 1 : 0);
    if (node->results.empty() || !is(node->result(), ScalarFn::kAdd)) continue;

    Value early = node->inputs[0];
    Value late = node->inputs[1];
    if (depths[early.node] > depths[late.node]) std::swap(early, late);
    const auto shortcut = layers.find(private_conv(uses, early));
    if (shortcut == layers.end() || !layers.contains(private_conv(uses, late))) continue;
    sites.push_back({shortcut->second.name + ":output", shortcut->second, early});
  }
}

}  // namespace

std::vector<const Graph*> graphs_of(const Program& program) {
  std::vector<const Graph*> graphs;
  for (const Method& method : program.methods) {
    for (const Graph& graph : method.variants) graphs.push_back(&graph);
  }
  return graphs;
}

std::vector<Layer> find_layers(const Program& program) {
  std::vector<Layer> layers;
  WeightSet weights;
  std::vector<Value> layer_weights;
  Owners owners;
  size_t index = 0;
  for (const Method& method : program.methods) {
    for (const Graph& graph : method.variants) {
      Namer namer;
      // A quantised table has a lookup for its codes, and then others for their scales.
      std::set<OriginPtr> embeddings;
      for (const NodePtr& node : graph.nodes) {
        if (!is_layer(*node)) continue;
        if (is_embedding(*node) && !embeddings.insert(node->origin).second) continue;
        const Value weight = weights.identify(node->inputs[is_embedding(*node) ? 0 : 1]);
        const auto has_weight = static_cast<bool>(weight);
        layers.push_back({namer.name(*node, has_weight), index, node.get(), has_weight});
        layer_weights.push_back(weight);
        owners.add(layers.back().name, weight, method.name);
      }
      ++index;
    }
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i].name = owners.full_name(layers[i].name, layer_weights[i]);
  }
  return layers;
}

std::vector<Site> find_sites(const Program& program, const std::vector<Layer>& layers) {
  std::vector<Site> sites;
  for (const Layer& layer : layers) {
    const Node& node = *layer.node;
    if (!layer.has_constant_weight || !suits_integers(node)) continue;
    const Shape& weight = node.inputs[1].shape();
    if (element_count(weight).value() < kShortestSum * weight[0].value()) continue;
    sites.push_back({layer.name, layer, node.inputs[0]});
  }
  for (const Graph* graph : graphs_of(program)) add_shortcuts(*graph, sites);
  return sites;
}

}  // namespace ingot

#include <algorithm>
#include <unordered_set>

#include "compiler/passes/node_precisions.h"
#include "compiler/passes/origins.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

// Slices then start on boundaries that every kernel's vector loads accept.
constexpr int64_t kChannelMultiple = 8;

// A layer with its bias and activation, as the old graph has them.
struct Sibling {
  const Node* layer = nullptr;
  Value bias;                           // before it is broadcast; may be unset
  std::vector<const Node*> activation;  // maps of the value before and of literals
  Value result;
};

struct Merged {
  std::unordered_map<Value, Value> slices;  // by a sibling's result
  std::unordered_set<const Node*> layers;
};

int channel_axis(const Node& layer) {
  return layer.op == Op::kConv ? 1 : layer.result().rank() - 1;
}

// Whether a value of the old graph is a constant that has been carried over already.
bool is_ready_constant(Rewriter& b, Value value) {
  const Uses& uses = b.original_uses();
  return uses.position(*value.node) < uses.position(b.original()) &&
         b.is_constant(b.translate(value));
}

bool is_mergeable_layer(Rewriter& b, const Node& node) {
  const bool is_linear = node.op == Op::kMatMul && node.inputs[1].rank() == 2;
  const bool is_dense_conv = node.op == Op::kConv && node.get(attr::kGroups) == 1;
  if ((!is_linear && !is_dense_conv) || !node.program.empty()) return false;
  const Value weight = node.inputs[1];
  return is_ready_constant(b, weight) && b.original_uses().count(weight) == 1 &&
         is_multiple_of(weight.size(0), kChannelMultiple);
}

// Whether, left alone, the layer would do its reader's work or write straight to its final place.
bool is_better_alone(const Uses& uses, Value result) {
  for (const Node* user = uses.only_user(result); user != nullptr; user = uses.only_user(result)) {
    if (user->op != Op::kReshape && user->op != Op::kPermute) {
      return user->op == Op::kMap || user->op == Op::kConcat;
    }
    result = user->result();
  }
  return uses.is_root(result);
}

std::optional<Sibling> as_sibling(Rewriter& b, const Node& layer) {
  if (!is_mergeable_layer(b, layer)) return std::nullopt;
  const Uses& uses = b.original_uses();
  Sibling sibling{.layer = &layer, .result = layer.result()};

  const Node* user = uses.only_user(sibling.result);
  if (user != nullptr && is(user->result(), ScalarFn::kAdd)) {
    const Value other = user->inputs[user->inputs[0] == sibling.result ? 1 : 0];
    const Value bias = other.op() == Op::kBroadcast ? operand(other) : other;
    if (varies_only_along(bias, channel_axis(layer)) && is_ready_constant(b, bias)) {
      sibling.bias = bias;
      sibling.result = user->result();
    }
  }
  const auto is_own = [&](Value x) { return x == sibling.result || literal_behind(x) != nullptr; };
  while ((user = uses.only_user(sibling.result)) != nullptr && user->op == Op::kMap &&
         std::all_of(user->inputs.begin(), user->inputs.end(), is_own)) {
    sibling.activation.push_back(user);
    sibling.result = user->result();
  }
  return is_better_alone(uses, sibling.result) ? std::nullopt : std::optional(sibling);
}

bool is_same_step(const Node* a, const Node* b) {
  const auto is_same_operand = [](Value x, Value y) {
    const Node* first = literal_behind(x);
    const Node* second = literal_behind(y);
    return first != nullptr && second != nullptr ? first->program == second->program
                                                 : first == second;
  };
  return a->program == b->program &&
         std::equal(a->inputs.begin(), a->inputs.end(), b->inputs.begin(), b->inputs.end(),
                    is_same_operand);
}

bool are_alike(const Sibling& a, const Sibling& b) {
  const auto without_channels = [](Value value, int axis) {
    Shape shape = value.shape();
    shape[axis] = 0;
    return shape;
  };
  const Node& first = *a.layer;
  const Node& second = *b.layer;
  return first.op == second.op && first.attributes == second.attributes &&
         without_channels(first.inputs[1], 0) == without_channels(second.inputs[1], 0) &&
         without_channels(a.result, channel_axis(first)) ==
             without_channels(b.result, channel_axis(first)) &&
         std::equal(a.activation.begin(), a.activation.end(), b.activation.begin(),
                    b.activation.end(), is_same_step);
}

Value merged_layer(Rewriter& b, Value input, const std::vector<Sibling>& siblings) {
  const int axis = channel_axis(*siblings[0].layer);
  std::vector<Value> weights;
  std::vector<Value> biases;
  bool has_bias = false;
  for (const Sibling& sibling : siblings) {
    const Value weight = weights.emplace_back(b.translate(sibling.layer->inputs[1]));
    const Value bias = sibling.bias ? as_vector(b, b.translate(sibling.bias), axis)
                                    : b.scalar(-0.0, weight.dtype());
    biases.push_back(b.broadcast(bias, {weight.size(0)}));
    has_bias |= static_cast<bool>(sibling.bias);
  }
  Node layer = *siblings[0].layer;
  for (const Sibling& sibling : siblings) {
    layer.origin = ingot::merged(layer.origin, sibling.layer->origin);
  }
  b.set_origin(layer.origin);
  layer.inputs = {input, b.concat(std::move(weights), 0)};
  layer.results[0].shape[axis] = layer.inputs[1].size(0);
  Value result = b.add(std::move(layer)).result();
  if (has_bias) {
    const Value bias = spread_along(b, b.concat(std::move(biases), 0), axis, result.shape());
    result = b.apply(ScalarFn::kAdd, {result, bias});
  }
  for (const Node* step : siblings[0].activation) {
    std::vector<Value> operands;
    for (const Value x : step->inputs) {
      const Node* literal = literal_behind(x);
      operands.push_back(literal != nullptr ? reshaped_literal(b, *literal, result.shape())
                                            : result);
    }
    result = b.map(step->program, std::move(operands));
  }
  return result;
}

// Called on the first of a family, whose other members and their activations are yet to come.
void merge_family(Rewriter& b, const Node& node, const NodePrecisions& precisions, Merged& merged) {
  const Node& original = b.original();
  const std::optional<Sibling> first = as_sibling(b, original);
  if (!first || b.is_constant(node.inputs[0])) return;
  const Uses& uses = b.original_uses();
  std::vector<Sibling> siblings = {*first};
  for (const Use& use : uses.of(original.inputs[0])) {
    const bool is_to_come = uses.position(*use.node) > uses.position(original);
    if (use.operand != 0 || !is_to_come || merged.layers.contains(use.node)) continue;
    if (precisions.pinned(*use.node) != precisions.pinned(original)) continue;
    const std::optional<Sibling> other = as_sibling(b, *use.node);
    if (other && are_alike(*first, *other)) siblings.push_back(*other);
  }
  if (siblings.size() == 1) return;

  const Value whole = merged_layer(b, node.inputs[0], siblings);
  const int axis = channel_axis(original);
  Size start = 0;
  for (const Sibling& sibling : siblings) {
    merged.layers.insert(sibling.layer);
    merged.slices[sibling.result] = b.slice(whole, axis, start, sibling.result.size(axis));
    start = start + sibling.result.size(axis);
  }
}

Value merge(Rewriter& b, const Node& node, const NodePrecisions& precisions) {
  auto& merged = b.notes<Merged>();
  if (!merged.layers.contains(&b.original())) merge_family(b, node, precisions, merged);
  const auto slice = merged.slices.find(b.original().result());
  return slice != merged.slices.end() ? slice->second : Value{};
}

}  // namespace

Rewrites merge_siblings(const NodePrecisions& precisions) {
  return {{"merge siblings",
           [&precisions](Rewriter& b, const Node& node) { return merge(b, node, precisions); }}};
}

Graph constants_first(Graph graph) {
  std::unordered_set<const Node*> constants;
  const auto is_constant = [&](Value value) { return constants.contains(value.node); };
  for (const NodePtr& node : graph.nodes) {
    if (std::all_of(node->inputs.begin(), node->inputs.end(), is_constant) && is_foldable(*node)) {
      constants.insert(node.get());
    }
  }
  std::stable_partition(graph.nodes.begin(), graph.nodes.end(),
                        [&](const NodePtr& node) { return is_constant(node->result()); });
  return graph;
}

}  // namespace ingot

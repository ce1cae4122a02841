// Attention for one query takes in the updates of its caches, and the maps before them and before
// the query, which are usually a rotary embedding.
#include <algorithm>

#include "backends/cuda/compile/decode/fusions.h"
#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/compile/plain/fused_layers.h"
#include "compiler/lower/strides.h"
#include "compiler/passes/patterns.h"

namespace ingot::cuda::decode {
namespace {

constexpr int kKeyAxis = 2;

bool keeps_row_major_order(Value value) {
  if (value.op() != Op::kPermute) return value.op() == Op::kReshape;
  Ints axes = value.node->get(attr::kAxes);
  std::erase_if(axes, [&](int64_t axis) { return operand(value).shape()[axis] == 1; });
  return std::ranges::is_sorted(axes);
}

// Makes `fused` compute `value`, or else read it.
void add_program(Rewriter& b, Value value, Key<Ints> key, Node& fused) {
  Value source = value;
  while (b.use_count(source) == 1 && keeps_row_major_order(source)) source = operand(source);
  const Node& map = *source.node;
  if (map.op == Op::kMap && b.use_count(source) == 1 && !needs_error_word(map.program) &&
      map.program.input_count() == map.inputs.size() && !map.inputs.empty()) {
    fused.attributes.set(key, words_of(map.program));
    fused.inputs.insert(fused.inputs.end(), map.inputs.begin(), map.inputs.end());
  } else {
    fused.attributes.set(key, words_of(ScalarProgram::identity(value.dtype())));
    fused.inputs.push_back(value);
  }
}

// The scatter, if `cache` has just been given one key and only attention reads it in this call.
const Node* update_behind(const Uses& uses, Value cache) {
  if (cache.op() != Op::kPermute || uses.of(cache).size() != 1) return nullptr;
  const Node& scatter = *operand(cache).node;
  if (scatter.op != Op::kScatter || uses.count(scatter.result()) != 1 ||
      scatter.get(attr::kReduction) != Reduction::kNone || scatter.inputs.size() != 3 ||
      scatter.inputs[2].shape() != Shape{1}) {
    return nullptr;
  }
  const Ints& axes = cache.node->get(attr::kAxes);
  return axes == Ints{1, 2, 0, 3} && known_less(0, cache.size(kKeyAxis)) ? &scatter : nullptr;
}

class CacheFuser {
 public:
  explicit CacheFuser(const Graph& graph) {
    for (const NodePtr& node : graph.nodes) outermost_.insert(node.get());
  }

  Value fuse(Rewriter& b, const Node& node) {
    const Node& original = b.original();
    if (node.op != Op::kRangedAttention || !outermost_.contains(&original) ||
        !suits_one_query(node.inputs[0].type(), node.inputs[1].type(), node.inputs[2].type())) {
      return {};
    }
    const Node* keys = update_behind(b.original_uses(), original.inputs[1]);
    const Node* values = update_behind(b.original_uses(), original.inputs[2]);
    if (keys == nullptr || values == nullptr || keys->inputs[2] != values->inputs[2] ||
        keys->attributes != values->attributes) {
      return {};
    }

    Node fused = {Op::kCustom};
    for (const Node* scatter : {keys, values}) {
      fused.inputs.push_back(b.move_axis(b.translate(scatter->inputs[0]), 0, kKeyAxis));
      fused.results.push_back(fused.inputs.back().type());
    }
    fused.inputs.insert(fused.inputs.end(),
                        {b.translate(keys->inputs[2]), node.inputs[3], node.inputs[4]});
    fused.results.push_back(node.results[0]);
    fused.attributes.set(attr::kName, kCachedAttention)
        .set(kUpdatedInputs, 2)
        .set(attr::kScale, node.get(attr::kScale))
        .set(attr::kWrapNegative, keys->get(attr::kWrapNegative));
    add_program(b, node.inputs[0], kPrograms[0], fused);
    add_program(b, b.translate(keys->inputs[1]), kPrograms[1], fused);
    add_program(b, b.translate(values->inputs[1]), kPrograms[2], fused);

    const Node& added = b.add(std::move(fused));
    for (const int i : {0, 1}) caches_[node.inputs[1 + i]] = added.result(i);
    return added.result(2);
  }

  // A rewrite cannot replace what came before its node, so the roots still name the scatters.
  void redirect(Value& root) const {
    if (const auto found = caches_.find(root); found != caches_.end()) root = found->second;
  }

 private:
  std::unordered_set<const Node*> outermost_;  // not within an If or a While
  std::unordered_map<Value, Value> caches_;
};

}  // namespace

Graph fuse_cache_updates(const Graph& graph) {
  CacheFuser fuser(graph);
  Graph fused =
      rewrite(graph, {{"cache updates into attention",
                       [&](Rewriter& b, const Node& node) { return fuser.fuse(b, node); }}});
  for (auto& [name, value] : fused.state_updates) fuser.redirect(value);
  for (GraphInput& input : fused.inputs) fuser.redirect(input.updated);
  for (GraphOutput& output : fused.outputs) fuser.redirect(output.value);
  return fused;
}

}  // namespace ingot::cuda::decode

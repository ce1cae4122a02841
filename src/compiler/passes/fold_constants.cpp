#include <algorithm>
#include <unordered_set>

#include "compiler/error.h"
#include "compiler/evaluate.h"
#include "compiler/passes/node_set.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

// A result may be this large whatever it is made from, and otherwise so many times its operands.
constexpr int64_t kSmallBytes = 4 << 20;
constexpr int64_t kMaxGrowth = 4;
// Evaluating holds a few copies of what it reads and writes, so it is given this much at a time.
constexpr int64_t kBatchBytes = 16 << 20;

int64_t byte_count(const TensorType& type) {
  return element_count(type.shape).value() * size_of(type.dtype);
}

// Views that repeat elements. They are never stored, though what is computed from them may be.
bool repeats(const Node& node) {
  return node.op == Op::kBroadcast || node.op == Op::kWindows;
}

int64_t distinct_bytes(Value value) {
  while (repeats(*value.node)) value = operand(value);
  return literal_behind(value) != nullptr ? 0 : byte_count(value.type());
}

// Holds one copy of each constant expression in any of the graphs, so that each is computed once.
class Folder {
 public:
  Folder(Folding folding, const CompileOptions& options) : folding_(folding), options_(options) {}

  void collect(const Graph& graph) {
    const Uses uses(graph);
    for (const NodePtr& node : uses.live_nodes()) {
      for (const auto& body : node->bodies) collect(*body);
      if (can_fold(*node)) {
        intern(*node);
      } else {
        for (Value input : node->inputs) need(input);
      }
    }
    for (Value root : graph.roots()) need(root);
  }

  // False if there was nothing to compute.
  bool compute() {
    std::vector<Value> batch;
    int64_t bytes = 0;
    const std::vector<Value> wanted = values_to_store();
    for (size_t done = 0; done < wanted.size(); ++done) {
      const Value value = wanted[done];
      if (value.op() == Op::kReshape && operand(value).op() == Op::kConstant) {
        auto alias = std::make_shared<Constant>(*operand(value).node->get(attr::kValue));
        alias->shape = hints(value.shape());
        results_[value] = std::move(alias);
        continue;
      }
      if (bytes + byte_count(value.type()) > kBatchBytes) {
        options_.progress("folding constants", done, wanted.size());
        compute_batch(std::exchange(batch, {}));
        bytes = 0;
      }
      batch.push_back(value);
      bytes += byte_count(value.type());
    }
    compute_batch(batch);
    return !results_.empty();
  }

  Value replace(Rewriter& b, const Node& node) const {
    const auto found = interned_.find(&b.original());
    if (found == interned_.end()) return {};
    std::vector<Value> values;
    for (int i = 0; i < node.results.size(); ++i) {
      const auto result = results_.find(found->second->result(i));
      values.push_back(result != results_.end() ? b.constant(result->second) : node.result(i));
    }
    return b.results(std::move(values));
  }

 private:
  bool can_fold(const Node& node) const {
    const auto is_interned = [&](Value input) { return interned_.contains(input.node); };
    if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_interned) || !is_foldable(node)) {
      return false;
    }
    if (node.op == Op::kConstant || is_literal(node) || repeats(node)) return true;
    if (folding_ == Folding::kScalars) return element_count(node.results[0].shape) == 1;
    int64_t read = 0;
    for (Value input : node.inputs) read += distinct_bytes(input);
    return byte_count(node.results[0]) <= std::max(kSmallBytes, kMaxGrowth * read);
  }

  void intern(const Node& node) {
    auto copy = std::make_shared<Node>(node);
    for (Value& input : copy->inputs) input.node = interned_.at(input.node);
    const auto [entry, is_new] = unique_.insert(copy.get());
    interned_[&node] = *entry;
    if (!is_new) return;
    for (Value input : copy->inputs) ++readers_[input];
    pool_.push_back(std::move(copy));
  }

  void need(Value value) {
    const auto found = interned_.find(value.node);
    if (found == interned_.end()) return;
    value.node = found->second;
    if (is_needed_.insert(value).second) ++readers_[value];
  }

  // What is needed, apart from views that are better left as they are.
  std::vector<Value> values_to_store() {
    std::vector<Value> values;
    for (auto node = pool_.rbegin(); node != pool_.rend(); ++node) {
      for (int i = 0; i < (*node)->results.size(); ++i) {
        const Value value = (*node)->result(i);
        if (!is_needed_.contains(value) || value.op() == Op::kConstant) continue;
        const bool reshapes_shared = value.op() == Op::kReshape && readers_[operand(value)] > 1;
        if (repeats(**node) || reshapes_shared) {
          is_needed_.insert(operand(value));
        } else if (literal_behind(value) == nullptr) {
          values.push_back(value);
        }
      }
    }
    std::reverse(values.begin(), values.end());
    return values;
  }

  static Graph graph_for(const std::vector<Value>& values, const std::vector<NodePtr>& pool) {
    Graph graph{.nodes = pool};
    for (const Value value : values) {
      graph.outputs.push_back({std::to_string(graph.outputs.size()), value});
    }
    graph.nodes = Uses(graph).live_nodes();
    return graph;
  }

  // A bad index or divisor is an error for whoever runs the model, if that code is ever reached.
  void compute_batch(const std::vector<Value>& values) {
    if (values.empty()) return;
    try {
      const std::vector<ConstantPtr> results =
          evaluate(graph_for(values, pool_), {}, {.threads = options_.threads});
      for (size_t i = 0; i < values.size(); ++i) results_[values[i]] = results[i];
    } catch (const CompileError& error) {
      if (error.code() != INGOT_INDEX_OUT_OF_RANGE && error.code() != INGOT_BAD_INPUT) throw;
      if (values.size() == 1) return;
      const auto middle = values.begin() + values.size() / 2;
      compute_batch({values.begin(), middle});
      compute_batch({middle, values.end()});
    }
  }

  Folding folding_;
  const CompileOptions& options_;
  std::vector<NodePtr> pool_;
  NodeSet unique_;
  std::unordered_map<const Node*, const Node*> interned_;  // from the graphs' nodes to the pool's
  std::unordered_map<Value, int> readers_;
  std::unordered_set<Value> is_needed_;  // at run time
  std::unordered_map<Value, ConstantPtr> results_;
};

}  // namespace

void fold_constants(const std::vector<Graph*>& graphs, Folding folding,
                    const CompileOptions& options, RewriteBudget& budget) {
  if (budget.is_exhausted()) return;
  Folder folder(folding, options);
  for (const Graph* graph : graphs) folder.collect(*graph);
  if (!folder.compute()) return;

  const Rewrites replace = {
      {"fold constant", [&](Rewriter& b, const Node& node) { return folder.replace(b, node); }}};
  // The folder knows nodes by their addresses, so the old graphs have to outlive its use.
  std::vector<Graph> folded;
  folded.reserve(graphs.size());
  for (const Graph* graph : graphs) folded.push_back(rewrite(*graph, replace, &budget));
  for (size_t i = 0; i < graphs.size(); ++i) *graphs[i] = std::move(folded[i]);
}

}  // namespace ingot

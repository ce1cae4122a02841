// Rebuilds a graph node by node, offering each node to a list of named rewrites.
//
//   Value drop_double_negation(Rewriter& rewriter, const Node& node) { ...; return x; }
//   graph = rewrite(graph, {{"double negation", drop_double_negation}});
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/passes/uses.h"

namespace ingot {

class Rewriter;

struct Rewrite {
  const char* name;
  // `node` and its operands are in the new graph, so a pattern sees what earlier rewrites made.
  // Gives a value of the same type to stand for the node's result, or an unset one to decline. For
  // a node with several results, it gives what Rewriter::results does.
  std::function<Value(Rewriter&, const Node& node)> apply;
};

// Counts rewrites across passes, so that a wrong result can be bisected to one of them.
struct RewriteBudget {
  int limit = -1;  // none
  int spent = 0;

  bool is_exhausted() const { return limit >= 0 && spent >= limit; }
  void spend(const char* name, const Node& node);
};

// The first rewrite that answers for a node wins, and what it builds is not offered again. Bodies
// of If and While are rewritten too, and nodes that nothing needs are dropped.
Graph rewrite(const Graph& graph, const std::vector<Rewrite>& rewrites,
              RewriteBudget* budget = nullptr);

// Builds into the new graph, with the origin of the node on offer.
class Rewriter : public Builder {
 public:
  // How many operands and roots refer to the results of `value`'s node, counting those of the node
  // on offer and of nodes yet to come.
  int use_count(Value value) const;
  // Whether `value` can be computed at compile time.
  bool is_constant(Value value);
  // The longest path from a source to `value`, in nodes.
  int depth(Value value);
  // A copy of `node` on other operands.
  Value clone(const Node& node, std::vector<Value> inputs);
  // What a rewrite returns to replace each of several results.
  Value results(std::vector<Value> values);

  // A rewrite's own record, made on first use. Each body of an If or a While has another.
  template <typename T>
  T& notes() {
    static constexpr char kTag = 0;
    std::shared_ptr<void>& slot = notes_[&kTag];
    if (slot == nullptr) slot = std::make_shared<T>();
    return *static_cast<T*>(slot.get());
  }

  // For looking ahead: the node on offer as the old graph has it, that graph's uses, and what has
  // become of one of its earlier values.
  const Node& original() const { return *original_; }
  const Uses& original_uses() const { return original_uses_; }
  Value translate(Value original) const { return translations_.at(original); }

 private:
  friend Graph rewrite(const Graph&, const std::vector<Rewrite>&, RewriteBudget*);

  struct Facts {
    bool is_constant = false;
    int depth = 0;
  };

  Rewriter(const Graph& source, Graph& target, const std::vector<Rewrite>& rewrites,
           RewriteBudget* budget);

  void run();
  void visit(const NodePtr& original);
  const Node& carry_over(const NodePtr& original);
  void offer(const Node& node);
  const Facts& facts(Value value);
  void add_uses(const Node* node, int change);
  void finish();

  const Graph* source_;
  const std::vector<Rewrite>* rewrites_;
  RewriteBudget* budget_;
  Uses original_uses_;
  const Node* original_ = nullptr;
  std::unordered_map<Value, Value> translations_;
  std::unordered_map<const Node*, int> use_counts_;
  std::unordered_map<const Node*, Facts> facts_;  // of the first so many new nodes
  std::vector<Value> replacements_;               // for the node on offer
  std::unordered_map<const void*, std::shared_ptr<void>> notes_;
};

// Whether `node` can be computed at compile time if its operands can.
bool is_foldable(const Node& node);

}  // namespace ingot

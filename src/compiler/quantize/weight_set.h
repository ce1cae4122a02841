// Weights as the quantisers read them: computed one at a time, and known again in every method.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/evaluate.h"
#include "compiler/passes/node_set.h"

namespace ingot {

class WeightSet {
 public:
  // One value for all expressions that are alike, valid as long as this object. Unset for what is
  // not constant.
  Value identify(Value value);

 private:
  using Seen = std::unordered_map<const Node*, const Node*>;

  const Node* intern(const Node& node, Seen& seen, int depth);

  std::vector<NodePtr> nodes_;
  NodeSet unique_;
};

// The elements under one index of the first axis.
void read_row(const Constant& constant, int64_t row, std::span<float> elements);
std::vector<float> read_all(const Constant& constant);

}  // namespace ingot

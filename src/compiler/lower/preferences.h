// What each layout of a value would cost the nodes that write and read it.
#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/backend.h"
#include "compiler/passes/uses.h"

namespace ingot {

using Places = std::unordered_map<Value, TensorRef>;

// A value that has to end up in a given place.
struct Destination {
  Value value;
  TensorRef place;
  Value previous;  // the source whose contents it overwrites, if any
};

// Costs are in elements moved, and serve only to compare layouts with each other.
class Preferences {
 public:
  Preferences(const Uses& uses, const Backend& backend, const std::vector<Destination>& results);

  // With an entry for every operand.
  const LayoutRules& rules(const Node& node) const { return rules_.at(&node); }

  // The orders worth trying for a value, likeliest first. `places` has the earlier values.
  std::vector<Ints> candidate_orders(Value value, const Places& places) const;
  double cost(Value value, const TensorRef& place, const Places& places) const;
  static double copy_cost(Value value);

 private:
  // An order that a reader, however distant, would like.
  struct Wish {
    Ints order;
    bool is_required = false;
  };

  void add_wish(Value value, Wish wish);
  void pass_wishes_back(const Node& node);
  const std::vector<Wish>& wishes(Value value) const;
  double write_cost(Value value, const TensorRef& place, const Places& places, int depth) const;
  double concat_cost(const Node& concat, const TensorRef& place, const Places& places,
                     int depth) const;
  double read_cost(Value value, const TensorRef& place) const;
  double read_cost(const Use& use, const TensorRef& place) const;

  const Uses* uses_;
  std::unordered_map<const Node*, LayoutRules> rules_;
  std::unordered_map<Value, std::vector<Wish>> wishes_;  // the most pressing first
  Places destinations_;
};

}  // namespace ingot

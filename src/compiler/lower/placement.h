// Decides where in memory each value of a graph is written.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "compiler/lower/preferences.h"

namespace ingot {

// A value that gets written has a home: at first a buffer of its own in the cheapest order, then if
// possible the very place that it would otherwise be copied to. A home may still break a rule, or
// be the wrong place for a result; whoever emits the steps makes up for that with copies.
class Placement {
 public:
  // `sources` has the places of the inputs, constants and state.
  Placement(const Uses& uses, const Preferences& preferences, const Places& sources,
            const std::vector<Destination>& results);

  // Null for a source, for an alias that needs no copy, and for a scatter that works in place.
  const TensorRef* home(Value value) const;

 private:
  void find_lifetimes();
  void find_symbol_definitions();
  Value owner(Value value) const;  // what `value` is a view of

  void choose_layout(const Node& node);
  void give_home(Value value);
  bool can_work_in_place(Value update) const;

  void place_update(const Destination& update);
  void place_parts(const Node& concat);
  // Moves the home of what `value` rearranges, so that `value` lies at `place`. Nothing that lives
  // there may be read after position `deadline`.
  void try_to_place(Value value, TensorRef place, int deadline);
  bool sizes_are_known(const TensorRef& place, int position) const;

  const Uses* uses_;
  const Preferences* preferences_;
  Places places_;  // of every value, before any home is moved
  Places homes_;
  std::unordered_map<Value, Value> owners_;
  std::unordered_map<Value, int> last_reads_;  // by owner
  std::unordered_set<Value> writable_sources_;
  std::unordered_set<Value> overwritten_;  // owners that a scatter changes in place
  std::unordered_set<Value> moved_;
  std::unordered_map<Value, int> deadlines_;  // of the moved
  std::map<std::string, int> symbol_definitions_;
};

}  // namespace ingot

#pragma once

#include <variant>
#include <vector>

#include "compiler/backend.h"

namespace ingot {

// A plan's work in order: operations for the back end, among the session's own steps.
class Schedule {
 public:
  void add(Operation operation);
  void add(Step step);
  // Adds nothing if there are no elements, or if they are there already.
  void copy(const TensorRef& from, const TensorRef& to, const OriginPtr& origin);

  // Jumps name their targets by these positions.
  int position() const { return static_cast<int>(entries_.size()); }
  void land_here(int jump);

  // Has the back end turn each operation into steps.
  std::vector<Step> select(Backend& backend) &&;

 private:
  std::vector<Operation> operations_;
  std::vector<std::variant<size_t, Step>> entries_;  // a number stands for that operation
};

}  // namespace ingot

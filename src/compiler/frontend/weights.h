// The weights of all of a program's methods, each kept once.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/ir/constant.h"

namespace ingot::frontend {

class WeightPool {
 public:
  // The one Constant for all weights that lie in the same memory, or have one name and contents.
  ConstantPtr share(const std::string& name, const ConstantPtr& weight);

  // Gives whether that is news, in which case what was converted so far is out of date.
  bool mark_as_state(const ConstantPtr& shared);
  // Null unless some method writes to the weight.
  const std::string* state_name(const ConstantPtr& shared) const;

 private:
  using Place = std::tuple<const std::byte*, DType, std::vector<int64_t>>;

  std::map<Place, ConstantPtr> by_place_;
  std::multimap<std::string, ConstantPtr> by_name_;
  std::map<ConstantPtr, std::string> state_names_;
};

}  // namespace ingot::frontend

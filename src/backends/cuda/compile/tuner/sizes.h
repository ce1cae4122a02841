// The values that an operation's dynamic sizes take while the tuner runs it.
#pragma once

#include <map>

#include "compiler/backend.h"

namespace ingot::cuda {

struct TrialSizes {
  std::map<std::string, int64_t> symbols;  // those left out are at their optimum

  bool is_optimum() const { return symbols.empty(); }
  int64_t operator()(const Size& size) const;
  std::string to_string() const;
};

// A smaller and a larger shape, in odd numbers, at which a kernel's edges and loops differ from
// those at the optimum. Shapes that the operation might never be given are left out.
std::vector<TrialSizes> other_sizes(const Operation& operation);

}  // namespace ingot::cuda

// Finds out whether requests may be joined along a method's first axis. Shapes cannot show that the
// axis is a sequence, along which one client's input would change another's answer.
#pragma once

#include <string>

#include "ingot/ingot.hpp"

namespace ingot::cli {

struct BatchFinding {
  std::string objection;  // empty if the rows proved independent
  bool is_certain = false;
};

// Every input and output has a first axis that is dynamic from 1 to `most_rows`.
BatchFinding probe_batching(const Model& model, size_t method, int64_t most_rows);

}  // namespace ingot::cli

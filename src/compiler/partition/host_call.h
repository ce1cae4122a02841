// Leaves one call to PyTorch, as a step of the plan. docs/fallback.md gives the encoding.
#pragma once

#include <utility>
#include <vector>

#include "compiler/convert/operand.h"
#include "compiler/frontend/source.h"
#include "compiler/frontend/symbols.h"
#include "compiler/ir/builder.h"
#include "compiler/partition/effects.h"

namespace ingot::frontend {

struct Outcome {
  std::vector<Operand> results;                           // one for each of the node's
  std::vector<std::pair<const Argument*, Value>> writes;  // new contents for tensor arguments
  bool is_misrecorded = false;  // the export's record of the results differs
};

Outcome add_host_call(Builder& builder, Symbols& symbols, const SourceGraph& graph,
                      const SourceNode& node, const std::vector<Operand>& arguments,
                      const Effects& effects);

}  // namespace ingot::frontend

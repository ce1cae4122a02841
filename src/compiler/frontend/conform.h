// Holds a converter's results against what the export recorded, so that no mistake stays silent.
#pragma once

#include <vector>

#include "compiler/convert/operand.h"
#include "compiler/frontend/source.h"
#include "compiler/frontend/symbols.h"
#include "compiler/ir/builder.h"

namespace ingot::frontend {

// Refuses a result of the wrong kind, dtype or shape. Otherwise the export's new symbols take their
// meanings from the results. With `distrusted`, a record that differs is added to that instead.
void conform(Builder& builder, Symbols& symbols, const SourceGraph& graph, const SourceNode& node,
             std::vector<Operand>& results, std::unordered_set<const TensorMeta*>* distrusted);

// Gives `value` a shape that is equal to its own, though perhaps not known to be, under a guard.
Value assume_shape(Builder& builder, Value value, const Shape& shape, const char* what);

}  // namespace ingot::frontend

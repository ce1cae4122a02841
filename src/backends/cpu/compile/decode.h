// Rules and steps for what a language model is made of: products by narrow weights, and attention
// over a cache. See run/decode.
#pragma once

#include <vector>

#include "compiler/backend.h"

namespace ingot::cpu::decode {

// Whether it is ranged attention or a quantised matmul, and has a kernel.
bool takes(const Node& node);

// For a node that `takes` accepts.
LayoutRules layout_rules(const Node& node);

// Asked of every operation. Gives no steps where it has no better kernel.
std::vector<Step> select(const Operation& operation, const CompileOptions& options);

}  // namespace ingot::cpu::decode

// Rules and steps for integer products whose weights are constant. See run/integer.
#pragma once

#include <vector>

#include "compiler/backend.h"

namespace ingot::cpu::integer {

// With any epilogue. Other integer products are decomposed.
bool takes(const Node& node);

// For a node that `takes` accepts.
LayoutRules layout_rules(const Node& node);

// Asked of every operation. Gives no steps unless it is an integer product.
std::vector<Step> select(const Operation& operation);

// Appends to a step the inputs, attributes and program that run/integer/epilogue.h describes.
// `inputs[i]` is the epilogue's input i + 1.
void add_epilogue(const ScalarProgram& program, const std::vector<TensorRef>& inputs, Step& step);

}  // namespace ingot::cpu::integer

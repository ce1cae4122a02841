#pragma once

#include "compiler/ir/builder.h"

namespace ingot {

// A softmax, norm or attention, spelt out in float32 or wider. Attention leaves a softmax.
Value decompose(Builder& builder, const Node& composite);

}  // namespace ingot

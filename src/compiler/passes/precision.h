// Changes the floating-point types that a graph computes in. Inputs, outputs and state keep theirs.
#pragma once

#include "compiler/passes/node_precisions.h"
#include "compiler/passes/passes.h"

namespace ingot {

// `precisions` outlives the rewrites.
//
// Takes out of `half` each node that is to have another type, or with `all`, any type.
Rewrites widen_to_float32(DType half, const NodePrecisions& precisions, bool all);
// Takes into `half` those of the nodes meant for it where that pays and is safe.
Rewrites narrow_float32(DType half, const NodePrecisions& precisions);

}  // namespace ingot

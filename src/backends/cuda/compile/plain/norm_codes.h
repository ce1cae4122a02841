// A transformer's norm often has two readers: a quantised layer, and the residual path.
#pragma once

#include "compiler/passes/rewriter.h"

namespace ingot::cuda {

// The kCustom operation that serves both: as kNorm with an epilogue, and with the result before
// that epilogue as a second one.
inline constexpr const char* kNormWithCodes = "norm with codes";

// For a graph that has been through fusion.
Graph fuse_codes_into_norms(const Graph& graph);

}  // namespace ingot::cuda

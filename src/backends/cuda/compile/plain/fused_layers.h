// Chains of small layers that become one Op::kCustom each, so that they can run as one kernel. The
// tuner may still choose to run the layers apart.
#pragma once

#include "compiler/passes/rewriter.h"

namespace ingot::cuda {

// (x [N, C, H, W], first weight [R, C], second weight [C, R], the first layer's epilogue operands
// [N, R]..., the second's [N, C]...) {kFirstEpilogue, kSecondEpilogue}. Its own result is the
// gates, stretched to x's shape, and its epilogue applies them.
inline constexpr const char* kSqueezeExcite = "squeeze_excite";

// (x, pointwise weight, depthwise weight, the pointwise convolution's epilogue operands...)
// {kFirstEpilogue, and the depthwise convolution's attributes}. Its epilogue is the latter's.
inline constexpr const char* kExpandDepthwise = "expand_depthwise";

// Inner layers' epilogues, with each instruction as two integers.
inline constexpr Key<Ints> kFirstEpilogue{"first_epilogue"};
inline constexpr Key<Ints> kSecondEpilogue{"second_epilogue"};
Ints words_of(const ScalarProgram& program);
ScalarProgram program_from(const Ints& words);

// For a graph that has been through fusion.
Graph fuse_small_layers(const Graph& graph);

}  // namespace ingot::cuda

// Squeeze-and-excite as one operation, which can run as one kernel.
#pragma once

#include "compiler/passes/rewriter.h"

namespace ingot::cuda {

// An Op::kCustom of this name takes (x [N, C, H, W], first weight [R, C], second weight [C, R], the
// first layer's epilogue operands [N, R]..., the second's [N, C]...). Its own result is the gates,
// stretched to x's shape, and its epilogue applies them.
inline constexpr const char* kSqueezeExcite = "squeeze_excite";

// The layers' epilogues, with each instruction as two integers.
inline constexpr Key<Ints> kFirstEpilogue{"first_epilogue"};
inline constexpr Key<Ints> kSecondEpilogue{"second_epilogue"};
ScalarProgram program_from(const Ints& words);

// For a graph that has been through fusion.
Rewrite fuse_squeeze_excite();

}  // namespace ingot::cuda

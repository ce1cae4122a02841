// Removes the norms between a transformer's matrix products.
//
// The product that makes a norm's input also leaves each row's moments (kernels/gemm/moments.cuh).
// A product that reads the norm's result takes the raw input instead, and normalises in its
// epilogue: ((x - mean) / deviation) W = (x W - mean * sum(W)) / deviation.
#pragma once

#include "backends/cuda/compile/tactic.h"

namespace ingot::cuda::gemm {

// The kCustom operation that such products become:
//   (a, b, [moments, [b's row sums]], epilogue inputs...) {kNormalized, kEpsilon, kCentered}
//   -> (result, [its moments])
inline constexpr const char* kMatMulWithNorms = "matmul with norms";
// The operand of the original product that the moments are for: 0 is `a`, 2 is the epilogue's first
// input, and so on. kNothing if there are none.
inline constexpr Key<int> kNormalized{"normalized"};
inline constexpr int kNothing = -1;
inline constexpr int64_t kColumnsPerMoment = 32;

// For norms with no weight or bias, which is how `fold_norm_affine` leaves them.
Graph fuse_norms_into_matmuls(const Graph& graph);

void add_matmul_with_norms_tactics(const Operation& operation, const TacticContext& context,
                                   std::vector<Tactic>& tactics);

}  // namespace ingot::cuda::gemm

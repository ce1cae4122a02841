// The two custom operations that bring a decoder's layer down to five kernels.
#pragma once

#include "compiler/backend.h"

namespace ingot::cuda::decode {

// (x, a matrix's operands, the gate's if there is one, the norm's weight and bias if there is one)
// {kBits: zero for plain weights, kGateInput, kNormalizes, kEpsilon, kCentered}. It is a matmul or
// a quantised matmul of x, or of its norm.
inline constexpr const char* kFusedLayer = "fused_layer";
// Unless zero, the input of the epilogue that is the gate's product, in float32. The operand in
// that place is never read.
inline constexpr Key<int> kGateInput{"gate_input"};
inline constexpr Key<bool> kNormalizes{"normalizes"};

// (key cache, value cache, int64 position [1], first, end, the operands of the query's program, the
// key's and the value's) {kScale, kWrapNegative, kPrograms} -> (the two caches, attention's
// result). It is ranged attention for one query, after scatters of a new key and value. Each
// program's results are [B, heads, 1, D] in row-major order.
inline constexpr const char* kCachedAttention = "cached_attention";
inline constexpr Key<Ints> kPrograms[] = {{"query"}, {"key"}, {"value"}};

// For a graph that has been through fusion.
Graph fuse_layers(const Graph& graph);
Graph fuse_cache_updates(const Graph& graph);

// What a layer must be like for its weights to be streamed. `scales` is unused for plain weights.
bool can_stream(const TensorType& x, const Shape& weight, const Shape& scales, int bits);
// The same for the kernel that attends with one query.
bool suits_one_query(const TensorType& q, const TensorType& k, const TensorType& v);

}  // namespace ingot::cuda::decode

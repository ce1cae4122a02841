// The tactics for a decoder's operations. The kernels are in kernels/decode/.
#pragma once

#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda::decode {

// A decoder's large layers are quickest when all run this tactic, since each then fills its ring
// beside the one before it. Timing one layer cannot show that, so it is chosen wherever offered.
inline constexpr const char* kChainedTactic = "streamed_in_chain";

// As the functions of tactic.h. It offers the reference of each operation that only it knows.
void add_tactics(const Operation& operation, const TacticContext& context,
                 std::vector<Tactic>& tactics);

void offer_layer(const Offers& offers);             // a matmul, quantised or fused
void offer_one_query(const Offers& offers);         // attention, ranged or not
void offer_cached_attention(const Offers& offers);  // the fused operation

// The reference of a quantised matmul, and its tactics for many rows.
void offer_dequantized(const Offers& offers);

// Spells a quantised matmul's weights out, in the dtype of `weights`.
Launch dequantize(const Offers& offers, std::span<const TensorRef> matrix, int bits,
                  const TensorRef& weights);

// What the tuner should fill an input with, if it is the first or the end of ranges of keys.
std::optional<Range> typical_key_bounds(const Operation& operation, int input);

// Defines `mask` as kernels/attention/sizes.cuh has it for ranged attention.
void define_key_ranges(KernelWriter& writer, const TensorRef& first, const TensorRef& end,
                       const Size& keys);

}  // namespace ingot::cuda::decode

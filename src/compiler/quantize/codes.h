// The expressions that stand between float32 values and 8-bit codes. They are ordinary maps, which
// fuse into epilogues like any others.
#pragma once

#include "compiler/passes/passes.h"

namespace ingot {

constexpr bool is_byte(DType dtype) {
  return dtype == DType::kUInt8 || dtype == DType::kInt8;
}

// `value` rounded already, held between `least` and `most`, as `dtype`.
Value saturate(Builder& b, Value value, double least, double most, DType dtype);
// (codes - zero) * step. `zero` may be unset.
Value dequantize(Builder& b, Value codes, Value step, Value zero);

// Whether `node` only picks or moves its operands' elements, and so can work on their codes.
bool passes_codes(const Node& node);
Value on_codes(Builder& b, const Node& node, std::vector<Value> codes);

// Whether `node` is a matrix product or a convolution whose integer form the kernels are made for,
// and whose sums could not leave an int32.
bool suits_integers(const Node& node);
bool reads_padding(const Node& layer);
int channel_axis(const Node& layer);  // of its input and of its result

// `layer` as an integer product, in float32 times `scales` plus `shifts`. These are vectors along
// the result's channels, and `shifts` may be unset. `zero` is the code that pads a convolution.
Value integer_layer(Builder& b, const Node& layer, Value codes, double zero, Value weight,
                    Value scales, Value shifts);

bool has_integer_products(const Program& program);

// Makes integer products of the layers whose operands the model itself dequantises, as PT2E's do.
Rewrites recognize_quantized_layers(const CompileOptions& options);
// Joins the constant factors and terms on the way from one integer product to the next.
Rewrites shorten_requantization();

}  // namespace ingot

// The quantise and dequantise operators of PT2E.
// quantize/quantized_graphs.cpp makes integer products of the layers between them.
#include "compiler/convert/quantized.h"

#include "compiler/passes/literals.h"

namespace ingot::frontend {
namespace {

constexpr DType kFloat = DType::kFloat32;
constexpr int kSignOffset = 128;

struct Grid {
  Tensor step;
  Tensor zero;  // may be unset
};

// Of the same shape as `x`, or ready to broadcast to it.
Grid per_tensor(Call& c) {
  return {c.as(1, kFloat).reshape({}), c.as(2, kFloat).reshape({})};
}

Grid per_channel(Call& c, const Tensor& x) {
  const int axis = x.axis(c.integer("axis"));
  const auto along = [&](Slot slot) { return c.as(slot, kFloat).flatten().along(axis, x.rank()); };
  return {along(1), c.has(2) ? along(2) : Tensor()};
}

Tensor rounded(const Tensor& x, const Tensor& factor) {
  return (x.to(kFloat) * factor).apply(ScalarFn::kRound);
}

Tensor restored(const Tensor& whole, const Grid& grid) {
  return (grid.zero ? whole - grid.zero : whole) * grid.step;
}

// A number's reciprocal is taken in double precision, as Python takes it.
Tensor reciprocal(Call& c, const Tensor& step) {
  const std::optional<double> number = literal_value(c.as(1, DType::kFloat64).value());
  return number ? step.scalar(1 / *number) : 1 / step;
}

Tensor clamped(Call& c, const Tensor& whole) {
  return clamp(whole, c.as("quant_min", kFloat), c.as("quant_max", kFloat));
}

// Kernels prefer unsigned codes, and the int8 zero point of -128 that follows a ReLU is then zero.
// So int8 codes with a zero point are made as uint8, and their sign bit is flipped afterwards.
Tensor flipped(const Tensor& codes) {
  Builder& b = codes.builder();
  const Value bits =
      b.apply(ScalarFn::kXor, {codes.value(), b.integer(kSignOffset, DType::kUInt8)});
  return codes.with(b.bitcast(bits, DType::kInt8));
}

Tensor before_flipping(const Tensor& codes) {
  const Value value = codes.value();
  if (codes.dtype() != DType::kInt8 || value.op() != Op::kBitcast) return {};
  const Node& bits = *value.node->inputs[0].node;
  const bool is_flip = bits.op == Op::kMap && bits.results[0].dtype == DType::kUInt8 &&
                       bits.program.instrs.size() == 3 && bits.inputs.size() == 2 &&
                       bits.program.instrs.back().fn == ScalarFn::kXor &&
                       literal_value(bits.inputs[1]) == kSignOffset;
  return is_flip ? codes.with(bits.inputs[0]) : Tensor();
}

Tensor quantize_per_tensor(Call& c) {
  const Grid grid = per_tensor(c);
  const Tensor whole = rounded(c.self(), reciprocal(c, grid.step));
  const DType dtype = c.dtype("dtype", DType::kInt8);
  const std::optional<double> zero = literal_value(grid.zero.value());
  if (dtype != DType::kInt8 || zero == 0) {
    return clamped(c, zero == 0 ? whole : whole + grid.zero).to(dtype);
  }
  const Tensor shifted = zero == -kSignOffset ? whole : whole + (grid.zero + kSignOffset);
  return flipped(clamp(shifted, c.as("quant_min", kFloat) + kSignOffset,
                       c.as("quant_max", kFloat) + kSignOffset)
                     .to(DType::kUInt8));
}

Tensor dequantize_per_tensor(Call& c) {
  c.ignore({"quant_min", "quant_max", "dtype", "out_dtype"});
  Grid grid = per_tensor(c);
  Tensor codes = c.self();
  if (const Tensor unsigned_codes = before_flipping(codes)) {
    codes = unsigned_codes;
    grid.zero = grid.zero + kSignOffset;
  }
  return restored(codes.to(kFloat), grid).to(c.result_dtype());
}

Tensor quantize_per_channel(Call& c) {
  const Tensor x = c.self();
  const Grid grid = per_channel(c, x);
  return clamped(c, rounded(x, 1 / grid.step) + grid.zero).to(c.dtype("dtype", DType::kInt8));
}

Tensor dequantize_per_channel(Call& c) {
  c.ignore({"quant_min", "quant_max", "dtype", "out_dtype"});
  const Tensor codes = c.self();
  return restored(codes.to(kFloat), per_channel(c, codes)).to(c.result_dtype());
}

// Dynamic quantisation: the step and the zero point that span the tensor.
Tensors choose_grid(Call& c) {
  const Tensor x = c.self().to(kFloat).flatten();
  const Tensor low = minimum(x.reduce(Reduction::kMin, {0}), 0);
  const Tensor high = maximum(x.reduce(Reduction::kMax, {0}), 0);
  const double least = c.real("quant_min");
  const double most = c.real("quant_max");
  const bool is_unsigned = c.dtype("dtype", DType::kInt8) == DType::kUInt8;
  const bool is_symmetric = c.variant<bool>();
  const Tensor span = is_symmetric ? maximum(-low, high) * 2 : high - low;
  const Tensor step = maximum(span / (most - least), c.real("eps"));
  const Tensor zero = is_symmetric
                          ? x.full({1}, is_unsigned ? kSignOffset : 0)
                          : clamp(least - (low / step).apply(ScalarFn::kRound), least, most);
  return {step.to(c.result_dtype(0)), zero.to(c.result_dtype(1))};
}

}  // namespace

void add_quantized_converters(ConverterTable& table) {
  table.add("quantized_decomposed.quantize_per_tensor", quantize_per_tensor);
  table.add("quantized_decomposed.dequantize_per_tensor", dequantize_per_tensor);
  table.add("quantized_decomposed.quantize_per_channel", quantize_per_channel);
  table.add("quantized_decomposed.dequantize_per_channel", dequantize_per_channel);
  table.add("quantized_decomposed.choose_qparams", choose_grid, false);
  table.add("quantized_decomposed.choose_qparams_symmetric", choose_grid, true);
}

}  // namespace ingot::frontend

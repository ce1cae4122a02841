#include "gemm/operations.h"

#include <cmath>

#include "base/float16.h"

namespace ingot::testing {
namespace {

const Ints kChannelsLast = {0, 2, 3, 1};

TensorRef random_weights(DType dtype, const Ints& shape, float scale) {
  return constant_tensor(random_constant(dtype, shape, scale, 1));
}

// The result's axis 1 is its columns.
void add_epilogue(Operation& operation, const Finish& finish) {
  const TensorRef& result = operation.outputs[0];
  ScalarProgram& program = operation.program;
  int value = program.add_input(0, result.dtype);
  const auto add = [&](const TensorRef& operand) {
    operation.inputs.push_back(operand);
    const int number = static_cast<int>(operation.inputs.size()) - 2;
    value = program.add(ScalarFn::kAdd, {value, program.add_input(number, result.dtype)});
  };
  if (finish.bias) {
    Ints shape(result.rank(), 1);
    shape[1] = result.size(1).value();
    add(random_weights(result.dtype, shape, 1).broadcast(result.shape));
  }
  if (finish.residual) add(temporary(result.dtype, result.shape, result.order()));
  if (finish.activation) program.add(*finish.activation, {value});
}

}  // namespace

ConstantPtr random_constant(DType dtype, const Ints& shape, float scale, uint32_t seed) {
  const std::shared_ptr<Constant> weights = allocate_constant(dtype, shape);
  auto* floats = reinterpret_cast<float*>(weights->storage.get());
  auto* halves = reinterpret_cast<uint16_t*>(weights->storage.get());
  uint32_t state = seed * 2654435761U;
  for (int64_t i = 0, count = weights->element_count(); i < count; ++i) {
    state = state * 1664525 + 1013904223;
    const float value = (static_cast<float>(state >> 8) * 0x1p-23F - 1) * scale;
    if (dtype == DType::kFloat32) {
      floats[i] = value;
    } else {
      halves[i] = dtype == DType::kFloat16 ? float_to_float16(value) : float_to_bfloat16(value);
    }
  }
  return weights;
}

Operation matmul_operation(DType dtype, const Size& rows, int64_t columns, int64_t depth,
                           const Finish& finish) {
  const float scale = 2 / std::sqrt(static_cast<float>(depth));
  Operation matmul{
      .op = Op::kMatMul,
      .inputs = {temporary(dtype, {rows, depth}), random_weights(dtype, {columns, depth}, scale)},
      .outputs = {temporary(dtype, {rows, columns})}};
  add_epilogue(matmul, finish);
  return matmul;
}

Operation conv_operation(DType dtype, const ConvShape& s, const Finish& finish) {
  const int64_t reach = (s.window - 1) * s.dilation;
  const int64_t pad = s.pad.value_or(reach / 2);
  const auto out = [&](const Size& in) {
    return floor_div(in + 2 * pad - reach - 1, s.stride) + 1;
  };
  const float scale = 2 / std::sqrt(static_cast<float>(s.channels * s.window * s.window));
  Operation conv{
      .op = Op::kConv,
      .attributes = Attributes()
                        .set(attr::kStrides, {s.stride, s.stride})
                        .set(attr::kDilations, {s.dilation, s.dilation})
                        .set(attr::kPadBefore, {pad, pad})
                        .set(attr::kGroups, 1),
      .inputs = {temporary(dtype, {s.batch, s.channels, s.height, s.width},
                           s.channels < 8 ? Ints() : kChannelsLast),
                 random_weights(dtype, {s.out_channels, s.window, s.window, s.channels}, scale)},
      .outputs = {
          temporary(dtype, {s.batch, s.out_channels, out(s.height), out(s.width)}, kChannelsLast)}};
  add_epilogue(conv, finish);
  return conv;
}

}  // namespace ingot::testing

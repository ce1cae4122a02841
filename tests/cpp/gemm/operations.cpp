#include "gemm/operations.h"

#include <cmath>

#include "base/float16.h"

namespace ingot::testing {
namespace {

const Ints kChannelsLast = {0, 2, 3, 1};

TensorRef random_weights(DType dtype, const Ints& shape, float scale) {
  if (is_integer(dtype)) return constant_tensor(random_constant(DType::kInt8, shape, 128, 1));
  return constant_tensor(random_constant(dtype, shape, scale, 1));
}

DType result_dtype(DType dtype, const Finish& finish) {
  return is_integer(dtype) && finish.gives_halves ? DType::kFloat16 : dtype;
}

int add_quantization(ScalarProgram& program, int value, DType dtype) {
  const double lowest = dtype == DType::kInt8 ? -128 : 0;
  value = program.add(ScalarFn::kRound, {value});
  value = program.add(ScalarFn::kMax, {value, program.add_constant(lowest, DType::kFloat32)});
  value = program.add(ScalarFn::kMin, {value, program.add_constant(lowest + 255, DType::kFloat32)});
  return program.add_cast(value, dtype);
}

// The result's axis 1 is its columns.
TensorRef random_columns(const TensorRef& result, DType dtype, float scale) {
  Ints shape(result.rank(), 1);
  shape[1] = result.size(1).value();
  return random_weights(dtype, shape, scale).broadcast(result.shape);
}

void add_requantization(Operation& operation, const Finish& finish) {
  using enum ScalarFn;
  constexpr DType kFloat = DType::kFloat32;
  const TensorRef& result = operation.outputs[0];
  ScalarProgram& program = operation.program;
  const auto read = [&](const TensorRef& operand) {
    operation.inputs.push_back(operand);
    const int number = static_cast<int>(operation.inputs.size()) - 2;
    return program.add_cast(program.add_input(number, operand.dtype), kFloat);
  };
  const auto times = [&](int value, double factor) {
    return program.add(kMul, {value, program.add_constant(factor, kFloat)});
  };
  const TensorRef& weights = operation.inputs[1];
  const float scale = 0.01F / std::sqrt(static_cast<float>(weights.stride(0).value()));
  int value = program.add_cast(program.add_input(0, DType::kInt32), kFloat);
  value = program.add(kMul, {value, read(random_columns(result, kFloat, scale))});
  value = program.add(kAdd, {value, read(random_columns(result, kFloat, 50))});
  if (finish.residual) {
    const int residual = read(temporary(result.dtype, result.shape, result.order()));
    value = program.add(kAdd, {value, times(residual, 0.3)});
  }
  if (finish.activation) value = program.add(*finish.activation, {value});
  if (finish.gives_halves) {
    program.add_cast(value, result.dtype);
  } else {
    add_quantization(program, finish.activation == kGelu ? times(value, 1.5) : value, result.dtype);
  }
}

void add_epilogue(Operation& operation, const Finish& finish) {
  if (is_integer(operation.inputs[0].dtype)) return add_requantization(operation, finish);
  const TensorRef& result = operation.outputs[0];
  ScalarProgram& program = operation.program;
  int value = program.add_input(0, result.dtype);
  const auto add = [&](const TensorRef& operand) {
    operation.inputs.push_back(operand);
    const int number = static_cast<int>(operation.inputs.size()) - 2;
    value = program.add(ScalarFn::kAdd, {value, program.add_input(number, result.dtype)});
  };
  if (finish.bias) add(random_columns(result, result.dtype, 1));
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
    } else if (dtype == DType::kInt8) {
      reinterpret_cast<int8_t*>(floats)[i] = static_cast<int8_t>(std::floor(value));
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
      .outputs = {temporary(result_dtype(dtype, finish), {rows, columns})}};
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
      .outputs = {temporary(result_dtype(dtype, finish),
                            {s.batch, s.out_channels, out(s.height), out(s.width)},
                            kChannelsLast)}};
  add_epilogue(conv, finish);
  return conv;
}

}  // namespace ingot::testing

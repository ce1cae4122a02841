#include "backends/cpu/run/fast/epilogue.h"

#include <algorithm>
#include <cstdio>
#include <limits>

#include "backends/cpu/run/fast/panels.h"

namespace ingot::cpu {
namespace {

bool is_matrix_like(const TensorView& tensor, const TensorView& result) {
  Tile matrix;
  return tensor.rank == result.rank &&
         std::equal(tensor.shape, tensor.shape + tensor.rank, result.shape) &&
         as_matrix(tensor, matrix);
}

Tile matrix_of(const TensorView& tensor) {
  Tile matrix;
  as_matrix(tensor, matrix);
  return matrix;
}

}  // namespace

bool as_matrix(const TensorView& tensor, Tile& matrix) {
  if (tensor.rank == 0) return false;
  const int last = tensor.rank - 1;
  matrix = {tensor.data, tensor.dtype, 0, tensor.shape[last] == 1 ? 1 : tensor.strides[last]};
  if (tensor.element_count() == 0) return true;
  int64_t rows = 1;
  for (int axis = last - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] == 1) continue;
    if (rows == 1) matrix.row_stride = tensor.strides[axis];
    if (tensor.strides[axis] != rows * matrix.row_stride) return false;
    rows *= tensor.shape[axis];
  }
  return true;
}

Finish read_activation(const AttributesView& attributes, const char* prefix) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  char name[32];
  const auto named = [&](const char* suffix) {
    std::snprintf(name, sizeof(name), "%s%s", prefix, suffix);
    return name;
  };
  Finish finish;
  finish.low = static_cast<float>(attributes.real(named("low"), -kInfinity));
  finish.high = static_cast<float>(attributes.real(named("high"), kInfinity));
  if (finish.low != -kInfinity || finish.high != kInfinity) finish.activation = Activation::kClamp;
  if (attributes.integer(named("hard_swish")) != 0) finish.activation = Activation::kHardSwish;
  return finish;
}

Status Epilogue::prepare(const KernelSetup& setup, int own_inputs) {
  const AttributesView attributes = setup.step.attributes();
  own_inputs_ = own_inputs;
  has_bias_ = attributes.integer("has_bias") != 0;
  has_addend_ = attributes.integer("has_addend") != 0;
  finish_ = read_activation(attributes, "");

  has_program_ = !setup.step.program().empty();
  int input_count = first_program_input();
  if (has_program_) {
    INGOT_TRY(program_.prepare(setup.step.program(), setup.isa, setup.allocator));
    input_count += std::max(program_.input_count() - 1, 0);
  }
  const int output_count = setup.typical.output_count();
  const bool is_complete = setup.typical.input_count() == input_count &&
                           (output_count == 1 || (output_count == 2 && has_program_));
  return is_complete ? Status() : malformed_step();
}

bool Epilogue::suits(const Operands& operands) const {
  const TensorView& result = operands.output();
  const TensorView& sums = operands.output(operands.output_count() - 1);
  if (!is_matrix_like(result, result) || !is_matrix_like(sums, result) || !has_float_rows(sums)) {
    return false;
  }
  for (int input = own_inputs_; input < operands.input_count(); ++input) {
    if (!is_matrix_like(operands.input(input), result)) return false;
    if (input < first_program_input() && !has_float_rows(operands.input(input))) return false;
  }
  return !has_program_ || program_suits(operands);
}

bool Epilogue::program_suits(const Operands& operands) const {
  for (int number = 0; number < program_.input_count(); ++number) {
    const DType dtype =
        number == 0 ? DType::kFloat32 : operands.input(first_program_input() + number - 1).dtype;
    if (!program_.accepts_input(number, dtype)) return false;
  }
  return program_.accepts_output(operands.output().dtype);
}

Destination::Destination(const Epilogue& epilogue, const KernelCall& call)
    : call_(&call),
      program_(epilogue.has_program_ ? &epilogue.program_ : nullptr),
      finish_(epilogue.finish_),
      output_(matrix_of(call.output())) {
  int input = epilogue.own_inputs_;
  if (epilogue.has_bias_) finish_.bias = static_cast<const float*>(call.input(input++).data);
  if (epilogue.has_addend_) {
    const Tile addend = matrix_of(call.input(input++));
    finish_.addend = static_cast<const float*>(addend.data);
    finish_.addend_pitch = addend.row_stride;
  }
  inputs_[0] = matrix_of(call.output(call.output_count() - 1));
  for (int number = 1; input < call.input_count(); ++input, ++number) {
    inputs_[number] = matrix_of(call.input(input));
  }
}

void Destination::run_program(int64_t row, int64_t column, int64_t rows, int64_t columns) const {
  if (program_ == nullptr) return;
  Tile inputs[kMaxScalarInputs];
  for (int number = 0; number < program_->input_count(); ++number) {
    inputs[number] = inputs_[number].at(row, column);
  }
  call_->report(program_->run(inputs, output_.at(row, column), rows, columns));
}

}  // namespace ingot::cpu

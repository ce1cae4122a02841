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

bool is_plain(std::span<const ScalarInstr> program) {
  if (program.empty()) return true;
  return program[0].fn == ScalarFn::kInput && program[0].operands[0] == 0 &&
         (program.size() == 1 || (program.size() == 2 && is_inner_function(program[1].fn)));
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

Status Epilogue::prepare(const KernelSetup& setup, int own_inputs, bool can_be_late) {
  const AttributesView attributes = setup.step.attributes();
  own_inputs_ = own_inputs;
  has_bias_ = attributes.integer("has_bias") != 0;
  has_addend_ = attributes.integer("has_addend") != 0;
  is_late_ = attributes.integer("is_late") != 0;
  if (is_late_ && !can_be_late) return malformed_step();
  finish_ = read_activation(attributes, "");

  const std::span<const ScalarInstr> program = setup.step.program();
  has_program_ = !program.empty();
  has_plain_program_ = is_plain(program);
  if (has_plain_program_ && has_program_) function_ = program.back().fn;
  int input_count = first_program_input();
  if (has_program_) {
    INGOT_TRY(program_.prepare(program, setup.isa, setup.allocator));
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
  const auto has_rows = [&](const TensorView& tensor) {
    return is_late_ ? has_widening_rows(tensor) : has_float_rows(tensor);
  };
  if (!is_matrix_like(result, result) || !is_matrix_like(sums, result)) return false;
  if ((!is_late_ || !has_program_) && !has_rows(sums)) return false;
  for (int input = own_inputs_; input < operands.input_count(); ++input) {
    if (!is_matrix_like(operands.input(input), result)) return false;
    if (input < first_program_input() && !has_rows(operands.input(input))) return false;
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
    : epilogue_(&epilogue),
      call_(&call),
      finish_(epilogue.finish_),
      output_(matrix_of(call.output())) {
  int input = epilogue.own_inputs_;
  if (epilogue.has_bias_) bias_ = matrix_of(call.input(input++));
  if (epilogue.has_addend_) addend_ = matrix_of(call.input(input++));
  finish_.bias = static_cast<const float*>(bias_.data);
  finish_.addend = static_cast<const float*>(addend_.data);
  finish_.addend_pitch = addend_.row_stride;
  inputs_[0] = matrix_of(call.output(call.output_count() - 1));
  for (int number = 1; input < call.input_count(); ++input, ++number) {
    inputs_[number] = matrix_of(call.input(input));
  }
}

bool Destination::is_direct() const {
  return epilogue_->has_plain_program_ && widens_to_float(output_.dtype) &&
         output_.column_stride == 1;
}

bool Destination::suits_rounding() const {
  const auto is_bfloat16 = [](const Tile& tile) {
    return tile.data == nullptr || tile.dtype == DType::kBFloat16;
  };
  return is_late() && is_direct() && (is_bfloat16(bias_) || bias_.dtype == DType::kFloat32) &&
         is_bfloat16(addend_) && is_bfloat16(output_);
}

void Destination::round_in_registers(int64_t row, int64_t column, Finish& finish,
                                     Rounding& rounding) const {
  const auto start_of = [&](const Tile& tile, int64_t tile_row) {
    return tile.data != nullptr ? tile.at(tile_row, column).data : nullptr;
  };
  const bool has_float_bias = bias_.dtype == DType::kFloat32;
  finish.bias = has_float_bias ? static_cast<const float*>(start_of(bias_, 0)) : nullptr;
  finish.activation = finish_.activation;
  finish.low = finish_.low;
  finish.high = finish_.high;
  rounding = {.bias = has_float_bias ? nullptr : static_cast<const uint16_t*>(start_of(bias_, 0)),
              .addend = static_cast<const uint16_t*>(start_of(addend_, row)),
              .addend_pitch = addend_.row_stride,
              .function = epilogue_->function_,
              .out = static_cast<uint16_t*>(start_of(output_, row)),
              .out_pitch = output_.row_stride};
}

void Destination::run_program(int64_t row, int64_t column, int64_t rows, int64_t columns) const {
  if (epilogue_->has_program_) run_program(inputs_[0].at(row, column), row, column, rows, columns);
}

void Destination::complete(const Strip& strip) const {
  if (is_late()) return deliver(strip);
  run_program(strip.row, strip.column, strip.rows, strip.columns);
}

void Destination::deliver(const Strip& strip) const {
  const bool writes_result = is_direct();
  const Tile sums = {strip.sums, DType::kFloat32, strip.pitch};
  INGOT_FOR_ISA(call_->isa, finish_strip)
  (strip, {.bias = bias_.data != nullptr ? bias_.at(0, strip.column) : Tile{},
           .addend = addend_.data != nullptr ? addend_.at(strip.row, strip.column) : Tile{},
           .activation = finish_.activation,
           .low = finish_.low,
           .high = finish_.high,
           .function = writes_result ? epilogue_->function_ : ScalarFn::kInput,
           .out = writes_result ? output_.at(strip.row, strip.column) : sums,
           .isa = call_->isa});
  if (!writes_result) run_program(sums, strip.row, strip.column, strip.rows, strip.columns);
}

void Destination::run_program(const Tile& sums, int64_t row, int64_t column, int64_t rows,
                              int64_t columns) const {
  const TileProgram& program = epilogue_->program_;
  Tile inputs[kMaxScalarInputs] = {sums};
  for (int number = 1; number < program.input_count(); ++number) {
    inputs[number] = inputs_[number].at(row, column);
  }
  call_->report(program.run(inputs, output_.at(row, column), rows, columns));
}

}  // namespace ingot::cpu

#include "backends/cpu/run/integer/epilogue.h"

#include <algorithm>

#include "backends/cpu/run/integer/requantize.h"

namespace ingot::cpu {

Status IntegerEpilogue::prepare(const KernelSetup& setup) {
  const AttributesView attributes = setup.step.attributes();
  rescales_ = attributes.integer("rescales") != 0;
  has_addend_ = rescales_ && attributes.integer("has_addend") != 0;
  isa_ = setup.isa;

  const std::span<const ScalarInstr> program = setup.step.program();
  INGOT_TRY(program_.prepare(program, setup.isa, setup.allocator));
  is_identity_ =
      program.size() == 1 && program[0].fn == ScalarFn::kInput && program[0].operands[0] == 0;
  quantizer_ = rescales_ ? program_.as_quantizer() : nullptr;
  const int input_count = first_program_input() + std::max(program_.input_count() - 1, 0);
  const bool is_complete = setup.typical.input_count() == input_count &&
                           setup.typical.output_count() == 1 &&
                           program_.accepts_input(0, rescales_ ? DType::kFloat32 : DType::kInt32);
  return is_complete ? Status() : malformed_step();
}

bool IntegerEpilogue::suits(const Operands& operands) const {
  const TensorView& result = operands.output();
  Tile matrix;
  if (!as_matrix(result, matrix) || matrix.column_stride != 1) return false;
  for (int index = kScales; index < operands.input_count(); ++index) {
    const TensorView& input = operands.input(index);
    if (!same_shape(input, result) || !as_matrix(input, matrix)) return false;
    const int number = index - first_program_input() + 1;
    const bool is_readable =
        number > 0 ? program_.accepts_input(number, input.dtype)
                   : matrix.column_stride == 1 && (input.dtype == DType::kFloat32 ||
                                                   (index == kAddend && is_code(input.dtype)));
    if (!is_readable) return false;
  }
  return program_.accepts_output(result.dtype);
}

IntegerDestination::IntegerDestination(const IntegerEpilogue& epilogue, const KernelCall& call,
                                       const int32_t* corrections)
    : epilogue_(epilogue), call_(call), corrections_(corrections) {
  as_matrix(call.output(), output_);
  for (int index = IntegerEpilogue::kScales; index < call.input_count(); ++index) {
    as_matrix(call.input(index), inputs_[index]);
  }
}

void IntegerDestination::deliver(const Strip& strip) const {
  const IntegerEpilogue& epilogue = epilogue_;
  const Tile out = output_.at(strip.row, strip.column);
  Tile values = {strip.sums, DType::kInt32, strip.pitch};
  if (corrections_ != nullptr) {
    INGOT_FOR_ISA(epilogue.isa_, correct_sums)
    (values, corrections_ + strip.column, strip.rows, strip.columns);
  }

  if (epilogue.rescales_) {
    const auto by_column = [&](int input) {
      return static_cast<const float*>(inputs_[input].data) + strip.column;
    };
    Rescaling rescaling = {by_column(IntegerEpilogue::kScales),
                           by_column(IntegerEpilogue::kBiases)};
    if (epilogue.has_addend_) {
      rescaling.addend = inputs_[IntegerEpilogue::kAddend].at(strip.row, strip.column);
      rescaling.addend_scales = by_column(IntegerEpilogue::kAddendScales);
    }
    const bool is_last =
        epilogue.quantizer_ != nullptr || (epilogue.is_identity_ && out.dtype == DType::kFloat32);
    const auto rescale = INGOT_FOR_ISA(epilogue.isa_, rescale_sums);
    rescale(values, rescaling, epilogue.quantizer_, is_last ? out : values, strip.rows,
            strip.columns);
    if (is_last) return;
    values.dtype = DType::kFloat32;
  }

  Tile inputs[kMaxScalarInputs] = {values};
  for (int number = 1; number < epilogue.program_.input_count(); ++number) {
    inputs[number] =
        inputs_[epilogue.first_program_input() + number - 1].at(strip.row, strip.column);
  }
  call_.report(epilogue.program_.run(inputs, out, strip.rows, strip.columns));
}

}  // namespace ingot::cpu

#include "compiler/ir/scalar_program.h"

#include <algorithm>
#include <bit>

#include "compiler/error.h"

namespace ingot {
namespace {

int64_t wrap(int64_t value, DType dtype) {
  switch (dtype) {
    case DType::kBool: return value != 0 ? 1 : 0;
    case DType::kUInt8: return static_cast<uint8_t>(value);
    case DType::kInt8: return static_cast<int8_t>(value);
    case DType::kInt16: return static_cast<int16_t>(value);
    case DType::kInt32: return static_cast<int32_t>(value);
    default: return value;
  }
}

int64_t saturate(double value) {
  if (value >= 0x1p63) return INT64_MAX;
  return value > -0x1p63 ? static_cast<int64_t>(value) : INT64_MIN;
}

int append(ScalarProgram& program, const ScalarInstr& instr) {
  program.instrs.push_back(instr);
  return static_cast<int>(program.instrs.size()) - 1;
}

void check_domain(const ScalarFnInfo& info, DType dtype) {
  const bool fits =
      info.domain == ScalarDomain::kAny || (info.domain == ScalarDomain::kFloat) == is_float(dtype);
  if (!fits) refuse("{} is not defined for {}", info.name, name_of(dtype));
}

}  // namespace

ScalarProgram ScalarProgram::identity(DType dtype) {
  ScalarProgram program;
  program.add_input(0, dtype);
  return program;
}

int ScalarProgram::add_input(int number, DType dtype) {
  return append(*this, {ScalarFn::kInput, dtype, {static_cast<uint16_t>(number)}});
}

int ScalarProgram::add_constant(double value, DType dtype) {
  if (dtype == DType::kBool) return add_integer(value != 0 ? 1 : 0, dtype);
  if (!is_float(dtype)) return add_integer(saturate(value), dtype);
  const double held = dtype == DType::kFloat64 ? value : static_cast<float>(value);
  return append(*this, {ScalarFn::kConstant, dtype, {}, std::bit_cast<int64_t>(held)});
}

int ScalarProgram::add_integer(int64_t value, DType dtype) {
  if (is_float(dtype)) return add_constant(static_cast<double>(value), dtype);
  return append(*this, {ScalarFn::kConstant, dtype, {}, wrap(value, dtype)});
}

int ScalarProgram::add_cast(int operand, DType dtype) {
  return append(*this, {ScalarFn::kCast, dtype, {static_cast<uint16_t>(operand)}});
}

int ScalarProgram::add(ScalarFn fn, std::initializer_list<int> operands) {
  const ScalarFnInfo& info = info_of(fn);
  expect(info.arity > 0 && operands.size() == info.arity, "a scalar function's own arity");
  const DType dtype = instrs.at(*std::rbegin(operands)).dtype;
  check_domain(info, dtype);

  ScalarInstr instr{fn, info.gives_bool ? DType::kBool : dtype};
  int position = 0;
  for (const int operand : operands) {
    const DType wanted = fn == ScalarFn::kSelect && position == 0 ? DType::kBool : dtype;
    if (instrs.at(operand).dtype != wanted) {
      raise(INGOT_INTERNAL, "internal error: operand {} of {} is {}, not {}", position, info.name,
            name_of(instrs[operand].dtype), name_of(wanted));
    }
    instr.operands[position++] = static_cast<uint16_t>(operand);
  }
  return append(*this, instr);
}

int ScalarProgram::add_program(const ScalarProgram& other, std::span<const int> inputs) {
  std::vector<int> placed;
  for (ScalarInstr instr : other.instrs) {
    if (instr.fn == ScalarFn::kInput) {
      placed.push_back(inputs[instr.operands[0]]);
      continue;
    }
    for (int i = 0; i < info_of(instr.fn).arity; ++i) {
      instr.operands[i] = static_cast<uint16_t>(placed[instr.operands[i]]);
    }
    placed.push_back(append(*this, instr));
  }
  return placed.back();
}

int ScalarProgram::input_count() const {
  int count = 0;
  for (const ScalarInstr& instr : instrs) {
    if (instr.fn == ScalarFn::kInput) count = std::max(count, instr.operands[0] + 1);
  }
  return count;
}

std::string ScalarProgram::to_string() const {
  std::string text;
  for (size_t index = 0; index < instrs.size(); ++index) {
    const ScalarInstr& instr = instrs[index];
    text += fmt::format("{}t{}:{}=", index == 0 ? "" : " ", index, name_of(instr.dtype));
    if (instr.fn == ScalarFn::kInput) {
      text += fmt::format("in{}", instr.operands[0]);
    } else if (instr.fn == ScalarFn::kConstant) {
      text += is_float(instr.dtype) ? fmt::format("{}", constant_value(instr))
                                    : std::to_string(instr.bits);
    } else {
      text += info_of(instr.fn).name;
      for (int i = 0; i < info_of(instr.fn).arity; ++i) {
        text += fmt::format("{}t{}", i == 0 ? '(' : ',', instr.operands[i]);
      }
      text += ')';
    }
  }
  return text;
}

double constant_value(const ScalarInstr& instr) {
  return is_float(instr.dtype) ? std::bit_cast<double>(instr.bits)
                               : static_cast<double>(instr.bits);
}

}  // namespace ingot

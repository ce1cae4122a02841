#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "base/scalar.h"

namespace ingot {

// Builds and inspects the programs of base/scalar.h. Each `add` gives the instruction's index.
struct ScalarProgram {
  std::vector<ScalarInstr> instrs;

  static ScalarProgram identity(DType dtype);

  int add_input(int number, DType dtype);
  int add_constant(double value, DType dtype);
  int add_integer(int64_t value, DType dtype);
  int add_cast(int operand, DType dtype);
  int add(ScalarFn fn, std::initializer_list<int> operands);
  // Appends `other`, with its input i standing for this program's instruction `inputs[i]`.
  int add_program(const ScalarProgram& other, std::span<const int> inputs);

  bool empty() const { return instrs.empty(); }
  int input_count() const;
  DType result_dtype() const { return instrs.back().dtype; }
  std::string to_string() const;

  friend bool operator==(const ScalarProgram&, const ScalarProgram&) = default;
};

// The value of a `constant` instruction.
double constant_value(const ScalarInstr& instr);

}  // namespace ingot

#pragma once

#include <vector>

#include "compiler/backend.h"

namespace ingot::cpu {

// Follows a product's sum through the start of its epilogue, for as long as the kernel can do the
// same by itself.
class EpilogueWalk {
 public:
  // `inputs[i]` is the program's input i + 1.
  EpilogueWalk(const ScalarProgram& program, const std::vector<TensorRef>& inputs);

  // The one instruction that uses the sum, once; or else null.
  const ScalarInstr* next() const;
  // Makes that instruction's result the sum.
  void advance() { sum_ = static_cast<int>(next() - instrs_.data()); }

  const ScalarInstr& operand(const ScalarInstr& instr, int index) const {
    return instrs_[instr.operands[index]];
  }
  // Of a binary instruction that uses the sum.
  const ScalarInstr& other_operand(const ScalarInstr& user) const {
    return operand(user, user.operands[0] == sum_ ? 1 : 0);
  }
  // Null unless the instruction reads one of the other inputs, and that has contiguous rows.
  const TensorRef* rows_read_by(const ScalarInstr& instr) const;

  bool is_at_end() const { return sum_ + 1 == instrs_.size(); }
  // What is left to do, with the sum as input 0. The other inputs that it reads join `inputs`.
  ScalarProgram rest(std::vector<TensorRef>& inputs) const;

 private:
  std::vector<bool> live_instructions() const;

  const std::vector<ScalarInstr>& instrs_;
  const std::vector<TensorRef>& inputs_;
  int sum_ = -1;
};

// Whether a tensor with contiguous rows has the same in each.
bool is_one_row(const TensorRef& tensor);

}  // namespace ingot::cpu

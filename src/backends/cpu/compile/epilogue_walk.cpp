#include "backends/cpu/compile/epilogue_walk.h"

#include <algorithm>

#include "backends/cpu/compile/fast_steps.h"

namespace ingot::cpu {
namespace {

int arity_of(const ScalarInstr& instr) {
  return info_of(instr.fn).arity;
}

bool is_sum(const ScalarInstr& instr) {
  return instr.fn == ScalarFn::kInput && instr.operands[0] == 0;
}

}  // namespace

EpilogueWalk::EpilogueWalk(const ScalarProgram& program, const std::vector<TensorRef>& inputs)
    : instrs_(program.instrs), inputs_(inputs) {
  if (std::count_if(instrs_.begin(), instrs_.end(), is_sum) != 1) return;
  sum_ = static_cast<int>(std::find_if(instrs_.begin(), instrs_.end(), is_sum) - instrs_.begin());
}

const ScalarInstr* EpilogueWalk::next() const {
  const ScalarInstr* user = nullptr;
  for (const ScalarInstr& instr : instrs_) {
    for (int i = 0; i < arity_of(instr); ++i) {
      if (instr.operands[i] != sum_) continue;
      if (user != nullptr) return nullptr;
      user = &instr;
    }
  }
  return user;
}

const TensorRef* EpilogueWalk::rows_read_by(const ScalarInstr& instr) const {
  if (instr.fn != ScalarFn::kInput || is_sum(instr)) return nullptr;
  const TensorRef& tensor = inputs_[instr.operands[0] - 1];
  return tensor.row_pitch({}) ? &tensor : nullptr;
}

ScalarProgram EpilogueWalk::rest(std::vector<TensorRef>& inputs) const {
  ScalarProgram rest;
  int input_count = 1;
  const std::vector<bool> is_live = live_instructions();
  std::vector<int> places(instrs_.size());
  for (int index = 0; index < instrs_.size(); ++index) {
    if (!is_live[index]) continue;
    ScalarInstr instr = instrs_[index];
    if (index == sum_) instr = {ScalarFn::kInput, instr.dtype};
    if (instr.fn == ScalarFn::kInput && instr.operands[0] > 0) {
      inputs.push_back(inputs_[instr.operands[0] - 1]);
      instr.operands[0] = input_count++;
    }
    for (int i = 0; i < arity_of(instr); ++i) instr.operands[i] = places[instr.operands[i]];
    places[index] = static_cast<int>(rest.instrs.size());
    rest.instrs.push_back(instr);
  }
  return rest;
}

std::vector<bool> EpilogueWalk::live_instructions() const {
  std::vector<bool> is_live(instrs_.size());
  is_live.back() = true;
  for (int index = static_cast<int>(instrs_.size()) - 1; index >= 0; --index) {
    if (!is_live[index] || index == sum_) continue;
    for (int i = 0; i < arity_of(instrs_[index]); ++i) is_live[instrs_[index].operands[i]] = true;
  }
  return is_live;
}

bool is_one_row(const TensorRef& tensor) {
  const TensorRef matrix = *fast::as_matrix(tensor);
  return matrix.size(0) == 1 || matrix.stride(0) == 0;
}

}  // namespace ingot::cpu

#include "backends/cuda/compile/library/epilogue_split.h"

#include <algorithm>
#include <map>

namespace ingot::cuda {
namespace {

bool is_own_result(const ScalarInstr& instr) {
  return instr.fn == ScalarFn::kInput && instr.operands[0] == 0;
}

// Follows the operation's result through the program for as long as a library can.
class Splitter {
 public:
  Splitter(const Operation& operation, int channel_axis)
      : operation_(operation),
        instrs_(operation.program.instrs),
        dtype_(operation.inputs[0].dtype),
        channel_axis_(channel_axis) {}

  EpilogueSplit split(bool fuses) {
    if (instrs_.empty()) return {};
    if (std::count_if(instrs_.begin(), instrs_.end(), is_own_result) == 1) {
      reached_ = std::find_if(instrs_.begin(), instrs_.end(), is_own_result) - instrs_.begin();
      for (int next = sole_user(); fuses && next >= 0 && absorb(instrs_[next]);
           next = sole_user()) {
        reached_ = next;
      }
    }
    const int last = static_cast<int>(instrs_.size()) - 1;
    const DType stored = operation_.outputs[0].dtype;
    if (reached_ == last && stored == dtype_) return split_;
    split_.rest.add_input(0, dtype_);
    const int result = copy_to_rest(last);
    if (split_.rest.instrs[result].dtype != stored) split_.rest.add_cast(result, stored);
    return split_;
  }

 private:
  // The one instruction that uses the value reached, once; or else -1.
  int sole_user() const {
    int user = -1;
    for (int i = 0; i < instrs_.size(); ++i) {
      for (int operand = 0; operand < info_of(instrs_[i].fn).arity; ++operand) {
        if (instrs_[i].operands[operand] != reached_) continue;
        if (user >= 0) return -1;
        user = i;
      }
    }
    return user;
  }

  bool keeps_value(const ScalarInstr& instr) const {
    return instr.fn == ScalarFn::kCast && (instr.dtype == dtype_ || instr.dtype == DType::kFloat32);
  }

  bool absorb(const ScalarInstr& instr) {
    if (keeps_value(instr)) return true;
    if (split_.has_relu) return false;
    if (instr.fn == ScalarFn::kRelu) return split_.has_relu = true;
    if (instr.fn != ScalarFn::kAdd) return false;

    const ScalarInstr* addend = &instrs_[instr.operands[instr.operands[0] == reached_ ? 1 : 0]];
    while (keeps_value(*addend)) addend = &instrs_[addend->operands[0]];
    if (addend->fn != ScalarFn::kInput || input(*addend).dtype != dtype_) return false;
    const TensorRef& tensor = input(*addend);
    std::optional<TensorRef>& place =
        is_per_channel(tensor) && !split_.bias ? split_.bias : split_.residual;
    if (place || (&place == &split_.residual && is_broadcast(tensor))) return false;
    place = tensor;
    return true;
  }

  const TensorRef& input(const ScalarInstr& instr) const {
    return operation_.inputs[operation_.own_input_count() + instr.operands[0] - 1];
  }

  bool is_per_channel(const TensorRef& tensor) const {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (axis != channel_axis_ && tensor.shape[axis] != 1 && tensor.strides[axis] != 0)
        return false;
    }
    return true;
  }

  static bool is_broadcast(const TensorRef& tensor) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.shape[axis] != 1 && tensor.strides[axis] == 0) return true;
    }
    return false;
  }

  // Gives the instruction's index in the rest.
  int copy_to_rest(int index) {
    if (const auto known = copied_.find(index); known != copied_.end()) return known->second;
    ScalarInstr instr = instrs_[index];
    ScalarProgram& rest = split_.rest;
    if (index == reached_ || is_own_result(instr)) {
      return copied_[index] = instr.dtype == dtype_ ? 0 : rest.add_cast(0, instr.dtype);
    }
    if (instr.fn == ScalarFn::kInput) {
      split_.rest_inputs.push_back(input(instr));
      instr.operands[0] = split_.rest_inputs.size();
    }
    for (int operand = 0; operand < info_of(instr.fn).arity; ++operand) {
      instr.operands[operand] = copy_to_rest(instr.operands[operand]);
    }
    rest.instrs.push_back(instr);
    return copied_[index] = static_cast<int>(rest.instrs.size()) - 1;
  }

  const Operation& operation_;
  const std::vector<ScalarInstr>& instrs_;
  const DType dtype_;
  const int channel_axis_;
  EpilogueSplit split_;
  int reached_ = -1;  // the instruction whose value the library gives
  std::map<int, int> copied_;
};

}  // namespace

EpilogueSplit split_epilogue(const Operation& operation, int channel_axis, bool fuses) {
  return Splitter(operation, channel_axis).split(fuses);
}

}  // namespace ingot::cuda

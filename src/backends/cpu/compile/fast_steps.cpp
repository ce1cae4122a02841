#include "backends/cpu/compile/fast_steps.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/compile/steps.h"

namespace ingot::cpu::fast {
namespace {

constexpr Key<bool> kHasAddend{"has_addend"};
constexpr Key<bool> kHardSwish{"hard_swish"};
constexpr Key<double> kLow{"low"};
constexpr Key<double> kHigh{"high"};

int arity_of(const ScalarInstr& instr) {
  return info_of(instr.fn).arity;
}

// Follows the sum through the start of a program for as long as a Finish can do the same.
class Peeler {
 public:
  // `inputs[i]` is the program's input i + 1.
  Peeler(const ScalarProgram& program, const std::vector<TensorRef>& inputs)
      : instrs_(program.instrs), inputs_(inputs) {
    const auto is_sum = [](const ScalarInstr& instr) {
      return instr.fn == ScalarFn::kInput && instr.operands[0] == 0;
    };
    if (std::count_if(instrs_.begin(), instrs_.end(), is_sum) != 1) return;
    sum_ = static_cast<int>(std::find_if(instrs_.begin(), instrs_.end(), is_sum) - instrs_.begin());
    for (int user = only_user(); user >= 0 && absorb(instrs_[user]); user = only_user())
      sum_ = user;
  }

  // Moves the peeled part into the step's inputs and attributes, and leaves it the rest.
  void rewrite(Step& step) const {
    step.attributes.set(kHasBias, bias_ != nullptr).set(kHasAddend, addend_ != nullptr);
    if (hard_swish_) step.attributes.set(kHardSwish, true);
    if (low_) step.attributes.set(kLow, *low_);
    if (high_) step.attributes.set(kHigh, *high_);
    if (bias_ != nullptr) step.inputs.push_back(*bias_);
    if (addend_ != nullptr) step.inputs.push_back(*addend_);

    ScalarProgram rest;
    int input_count = 1;
    const std::vector<bool> is_live = live_instructions();
    std::vector<int> places(instrs_.size());
    for (int index = 0; index < instrs_.size(); ++index) {
      if (!is_live[index]) continue;
      ScalarInstr instr = instrs_[index];
      if (index == sum_) instr = {ScalarFn::kInput, instr.dtype};
      if (instr.fn == ScalarFn::kInput && instr.operands[0] > 0) {
        step.inputs.push_back(inputs_[instr.operands[0] - 1]);
        instr.operands[0] = input_count++;
      }
      for (int i = 0; i < arity_of(instr); ++i) instr.operands[i] = places[instr.operands[i]];
      places[index] = static_cast<int>(rest.instrs.size());
      rest.instrs.push_back(instr);
    }
    const bool is_finished = sum_ + 1 == instrs_.size() && rest.result_dtype() == DType::kFloat32;
    step.program = is_finished ? ScalarProgram{} : std::move(rest);
  }

 private:
  // The one instruction that uses the sum, once; or else -1.
  int only_user() const {
    int user = -1;
    for (int index = 0; index < instrs_.size(); ++index) {
      for (int i = 0; i < arity_of(instrs_[index]); ++i) {
        if (instrs_[index].operands[i] != sum_) continue;
        if (user >= 0) return -1;
        user = index;
      }
    }
    return user;
  }

  bool absorb(const ScalarInstr& user) {
    if (user.dtype != DType::kFloat32 || hard_swish_) return false;
    if (user.fn == ScalarFn::kHardSwish) return hard_swish_ = !low_ && !high_;
    if (user.fn == ScalarFn::kRelu) return absorb_bound(low_, 0);
    if (arity_of(user) != 2) return false;
    const ScalarInstr& other = instrs_[user.operands[user.operands[0] == sum_ ? 1 : 0]];
    if (other.fn == ScalarFn::kInput) {
      return user.fn == ScalarFn::kAdd && absorb_term(inputs_[other.operands[0] - 1]);
    }
    if (other.fn != ScalarFn::kConstant) return false;
    if (user.fn == ScalarFn::kMax) return absorb_bound(low_, constant_value(other));
    return user.fn == ScalarFn::kMin && absorb_bound(high_, constant_value(other));
  }

  // The upper bound comes last, so nothing can follow it.
  bool absorb_bound(std::optional<double>& bound, double value) {
    if (bound || high_ || std::isnan(value)) return false;
    bound = value;
    return true;
  }

  bool absorb_term(const TensorRef& term) {
    if (low_ || high_ || addend_ != nullptr || !term.row_pitch({})) return false;
    const TensorRef matrix = *as_matrix(term);
    const bool is_one_row = matrix.size(0) == 1 || matrix.stride(0) == 0;
    (is_one_row && bias_ == nullptr ? bias_ : addend_) = &term;
    return true;
  }

  std::vector<bool> live_instructions() const {
    std::vector<bool> is_live(instrs_.size());
    is_live.back() = true;
    for (int index = static_cast<int>(instrs_.size()) - 1; index >= 0; --index) {
      if (!is_live[index] || index == sum_) continue;
      for (int i = 0; i < arity_of(instrs_[index]); ++i) is_live[instrs_[index].operands[i]] = true;
    }
    return is_live;
  }

  const std::vector<ScalarInstr>& instrs_;
  const std::vector<TensorRef>& inputs_;
  int sum_ = -1;  // the instruction that gives the sum as the registers leave it
  const TensorRef* bias_ = nullptr;
  const TensorRef* addend_ = nullptr;
  std::optional<double> low_;
  std::optional<double> high_;
  bool hard_swish_ = false;
};

// Whether the sums can wait in the result's place until the program runs.
bool can_hold_sums(const Step& step, size_t first_program_input) {
  const TensorRef& result = step.outputs[0];
  const auto is_overwritten = [&](const TensorRef& input) {
    const Size apart = input.offset - result.offset;
    return input.buffer == result.buffer && (!apart.is_constant() || apart == 0);
  };
  return result.dtype == DType::kFloat32 &&
         std::none_of(step.inputs.begin() + first_program_input, step.inputs.end(), is_overwritten);
}

}  // namespace

std::optional<TensorRef> as_matrix(const TensorRef& tensor) {
  const Shape leading(tensor.shape.begin(), tensor.shape.end() - 1);
  TensorRef column = tensor.sliced(-1, 0, 1);
  column.strides.back() = 1;
  const std::optional<Size> pitch = column.row_pitch({});
  if (!pitch) return std::nullopt;
  return TensorRef{tensor.buffer,
                   tensor.dtype,
                   tensor.offset,
                   {element_count(leading), tensor.size(-1)},
                   {*pitch, tensor.stride(-1)}};
}

bool has_pair_rows(const TensorRef& tensor) {
  for (int axis = 0; axis + 1 < tensor.rank(); ++axis) {
    if (tensor.size(axis) != 1 && !is_multiple_of(tensor.stride(axis), 2)) return false;
  }
  return tensor.dtype == DType::kBFloat16 && tensor.stride(-1) == 1 &&
         is_multiple_of(tensor.size(-1), 2) && is_multiple_of(tensor.offset, 2);
}

TensorRef StepList::dense_copy(const TensorRef& tensor, DType dtype) {
  TensorRef copy = temporary(dtype, tensor.shape);
  steps.push_back(kernel_step(Operation::copy(tensor, copy), "map"));
  steps.back().origin = origin;
  return copy;
}

void peel_epilogue(const ScalarProgram& program, const std::vector<TensorRef>& inputs, Step& step) {
  Peeler(program, inputs).rewrite(step);
}

void StepList::add_with_epilogue(Step step, int own_count) {
  std::vector<TensorRef> extras(step.inputs.begin() + own_count, step.inputs.end());
  step.inputs.resize(own_count);
  for (TensorRef& extra : extras) {
    if (!as_matrix(extra)) extra = dense_copy(extra, extra.dtype);
  }
  const ScalarProgram program =
      step.program.empty() ? ScalarProgram::identity(step.outputs[0].dtype) : step.program;
  peel_epilogue(program, extras, step);

  const int peeled = step.attributes.get(kHasBias) + step.attributes.get(kHasAddend);
  if (!can_hold_sums(step, own_count + peeled)) {
    step.outputs.push_back(temporary(DType::kFloat32, step.outputs[0].shape));
  }
  steps.push_back(std::move(step));
}

}  // namespace ingot::cpu::fast

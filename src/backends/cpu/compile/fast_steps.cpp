#include "backends/cpu/compile/fast_steps.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/compile/epilogue_walk.h"
#include "backends/cpu/compile/steps.h"

namespace ingot::cpu::fast {
namespace {

constexpr Key<bool> kHasAddend{"has_addend"};
constexpr Key<bool> kIsLate{"is_late"};
constexpr Key<bool> kHardSwish{"hard_swish"};
constexpr Key<double> kLow{"low"};
constexpr Key<double> kHigh{"high"};

// Finds the start of an epilogue that a Finish can do.
class Peeler {
 public:
  Peeler(const ScalarProgram& program, const std::vector<TensorRef>& inputs, bool is_late)
      : walk_(program, inputs), is_late_(is_late) {
    while (walk_.next() != nullptr && absorb(*walk_.next())) walk_.advance();
  }

  // Moves the peeled part into the step's inputs and attributes, and leaves it the rest.
  void rewrite(Step& step) const {
    step.attributes.set(kHasBias, bias_ != nullptr).set(kHasAddend, addend_ != nullptr);
    if (is_late_) step.attributes.set(kIsLate, true);
    if (hard_swish_) step.attributes.set(kHardSwish, true);
    if (low_) step.attributes.set(kLow, *low_);
    if (high_) step.attributes.set(kHigh, *high_);
    if (bias_ != nullptr) step.inputs.push_back(*bias_);
    if (addend_ != nullptr) step.inputs.push_back(*addend_);

    ScalarProgram rest = walk_.rest(step.inputs);
    const bool is_finished = walk_.is_at_end() && rest.result_dtype() == DType::kFloat32;
    step.program = is_finished ? ScalarProgram{} : std::move(rest);
  }

 private:
  bool absorb(const ScalarInstr& user) {
    const DType dtype = is_late_ ? compute_type(user.dtype) : user.dtype;
    if (dtype != DType::kFloat32 || hard_swish_) return false;
    if (user.fn == ScalarFn::kHardSwish) return hard_swish_ = !low_ && !high_;
    if (user.fn == ScalarFn::kRelu) return absorb_bound(low_, 0);
    if (info_of(user.fn).arity != 2) return false;
    const ScalarInstr& other = walk_.other_operand(user);
    if (const TensorRef* term = walk_.rows_read_by(other)) {
      return user.fn == ScalarFn::kAdd && absorb_term(*term);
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
    if (low_ || high_ || addend_ != nullptr) return false;
    (is_one_row(term) && bias_ == nullptr ? bias_ : addend_) = &term;
    return true;
  }

  EpilogueWalk walk_;
  bool is_late_;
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

void peel_epilogue(const ScalarProgram& program, const std::vector<TensorRef>& inputs, Step& step,
                   bool is_late) {
  Peeler(program, inputs, is_late).rewrite(step);
}

void StepList::add_with_epilogue(Step step, int own_count, bool is_late) {
  std::vector<TensorRef> extras(step.inputs.begin() + own_count, step.inputs.end());
  step.inputs.resize(own_count);
  for (TensorRef& extra : extras) {
    if (!as_matrix(extra)) extra = dense_copy(extra, extra.dtype);
  }
  const ScalarProgram program =
      step.program.empty() ? ScalarProgram::identity(step.outputs[0].dtype) : step.program;
  peel_epilogue(program, extras, step, is_late);

  const int peeled = step.attributes.get(kHasBias) + step.attributes.get(kHasAddend);
  if (!is_late && !can_hold_sums(step, own_count + peeled)) {
    step.outputs.push_back(temporary(DType::kFloat32, step.outputs[0].shape));
  }
  steps.push_back(std::move(step));
}

}  // namespace ingot::cpu::fast

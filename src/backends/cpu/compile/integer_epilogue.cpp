// Finds the start of an epilogue that a Rescaling can do.
#include <algorithm>

#include "backends/cpu/compile/epilogue_walk.h"
#include "backends/cpu/compile/integer.h"
#include "backends/cpu/run/codes.h"

namespace ingot::cpu::integer {
namespace {

constexpr Key<bool> kRescales{"rescales"};
constexpr Key<bool> kHasAddend{"has_addend"};

class RescalingFinder {
 public:
  RescalingFinder(const ScalarProgram& program, const std::vector<TensorRef>& inputs, Shape shape)
      : walk_(program, inputs), shape_(std::move(shape)) {
    while (walk_.next() != nullptr && absorb(*walk_.next())) walk_.advance();
  }

  void rewrite(Step& step) const {
    step.attributes.set(kRescales, rescales_).set(kHasAddend, addend_ != nullptr);
    if (rescales_) {
      step.inputs.push_back(scales_ ? *scales_ : filled(1));
      step.inputs.push_back(biases_ ? *biases_ : filled(0));
    }
    if (addend_ != nullptr) {
      step.inputs.push_back(*addend_);
      step.inputs.push_back(addend_scales_ ? *addend_scales_ : filled(1));
    }
    step.program = walk_.rest(step.inputs);
  }

 private:
  bool absorb(const ScalarInstr& user) {
    if (user.dtype != DType::kFloat32) return false;
    if (!rescales_) return rescales_ = user.fn == ScalarFn::kCast;
    if (user.fn == ScalarFn::kMul && !scales_ && !biases_ && addend_ == nullptr) {
      scales_ = by_column(walk_.other_operand(user));
      return scales_.has_value();
    }
    if (user.fn != ScalarFn::kAdd || addend_ != nullptr) return false;
    const ScalarInstr& term = walk_.other_operand(user);
    if (!biases_) {
      biases_ = by_column(term);
      if (biases_) return true;
    }
    return absorb_addend(term);
  }

  bool absorb_addend(const ScalarInstr& term) {
    addend_ = floats_or_codes(term);
    for (int side = 0; side < 2 && addend_ == nullptr && term.fn == ScalarFn::kMul; ++side) {
      addend_scales_ = by_column(walk_.operand(term, side));
      if (addend_scales_) addend_ = floats_or_codes(walk_.operand(term, 1 - side));
    }
    return addend_ != nullptr;
  }

  const TensorRef* floats_or_codes(const ScalarInstr& instr) const {
    if (instr.fn != ScalarFn::kCast) return walk_.rows_read_by(instr);
    const ScalarInstr& source = walk_.operand(instr, 0);
    return is_code(source.dtype) ? walk_.rows_read_by(source) : nullptr;
  }

  std::optional<TensorRef> by_column(const ScalarInstr& instr) const {
    if (instr.fn == ScalarFn::kConstant) return filled(constant_value(instr));
    const TensorRef* tensor = walk_.rows_read_by(instr);
    if (tensor == nullptr || !is_one_row(*tensor)) return std::nullopt;
    return *tensor;
  }

  TensorRef filled(double value) const {
    Ints row(shape_.size(), 1);
    row.back() = shape_.back().value();
    const std::vector<float> values(row.back(), static_cast<float>(value));
    return constant_tensor(copy_constant(DType::kFloat32, row, values.data())).broadcast(shape_);
  }

  EpilogueWalk walk_;
  Shape shape_;
  bool rescales_ = false;
  std::optional<TensorRef> scales_;
  std::optional<TensorRef> biases_;
  const TensorRef* addend_ = nullptr;
  std::optional<TensorRef> addend_scales_;
};

}  // namespace

void add_epilogue(const ScalarProgram& program, const std::vector<TensorRef>& inputs, Step& step) {
  RescalingFinder(program, inputs, step.outputs[0].shape).rewrite(step);
}

}  // namespace ingot::cpu::integer

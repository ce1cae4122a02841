#include "backends/cpu/run/codes.h"

#include <bit>
#include <cmath>

#include "backends/cpu/run/elements.h"

namespace ingot::cpu {
namespace {

// Walks back from a program's end through float32 instructions.
class TailReader {
 public:
  TailReader(std::span<const ScalarInstr> program, size_t index)
      : program_(program), index_(index) {}

  size_t index() const { return index_; }

  bool take(ScalarFn fn) {
    if (!is(fn)) return false;
    index_ = program_[index_].operands[0];
    return true;
  }

  // A commutative function, one of whose operands is a constant.
  bool take(ScalarFn fn, float& constant) {
    for (int side = 0; side < 2 && is(fn); ++side) {
      const ScalarInstr& operand = program_[program_[index_].operands[side]];
      if (operand.fn != ScalarFn::kConstant) continue;
      constant = static_cast<float>(std::bit_cast<double>(operand.bits));
      index_ = program_[index_].operands[1 - side];
      return true;
    }
    return false;
  }

 private:
  bool is(ScalarFn fn) const {
    return program_[index_].fn == fn && program_[index_].dtype == DType::kFloat32;
  }

  std::span<const ScalarInstr> program_;
  size_t index_;
};

bool is_bound(float value, DType dtype) {
  return value == std::floor(value) && value >= static_cast<float>(integer_limit(dtype, false)) &&
         value <= static_cast<float>(integer_limit(dtype, true));
}

}  // namespace

size_t split_quantizer(std::span<const ScalarInstr> program, Quantizer& quantizer) {
  const ScalarInstr& cast = program.back();
  if (cast.fn != ScalarFn::kCast || !is_code(cast.dtype)) return program.size();

  // With whole bounds, these three give the same in any order.
  TailReader tail(program, cast.operands[0]);
  bool rounds = false;
  bool has_low = false;
  bool has_high = false;
  for (int turn = 0; turn < 3; ++turn) {
    has_high = has_high || tail.take(ScalarFn::kMin, quantizer.high);
    has_low = has_low || tail.take(ScalarFn::kMax, quantizer.low);
    rounds = rounds || tail.take(ScalarFn::kRound);
  }
  if (!rounds || !has_low || !has_high || !is_bound(quantizer.low, cast.dtype) ||
      !is_bound(quantizer.high, cast.dtype) || quantizer.low > quantizer.high) {
    return program.size();
  }
  tail.take(ScalarFn::kAdd, quantizer.offset);
  tail.take(ScalarFn::kMul, quantizer.scale);
  return tail.index() + 1;
}

}  // namespace ingot::cpu

#include "backends/cuda/compile/codes.h"

#include <algorithm>
#include <cmath>

namespace ingot::cuda {
namespace {

// What a program's last few instructions do to the result of an earlier one.
struct Tail {
  int source = 0;
  bool rounds = false;
  double low = -INFINITY;
  double high = INFINITY;
};

// Rounding and clamping to whole numbers give the same in either order.
bool grow(Tail& tail, const ScalarProgram& program) {
  const ScalarInstr& instr = program.instrs[tail.source];
  if (instr.fn == ScalarFn::kRound || instr.fn == ScalarFn::kRelu) {
    if (instr.fn == ScalarFn::kRound) tail.rounds = true;
    if (instr.fn == ScalarFn::kRelu) tail.low = std::clamp(0.0, tail.low, tail.high);
    tail.source = instr.operands[0];
    return true;
  }
  if (instr.fn != ScalarFn::kMin && instr.fn != ScalarFn::kMax) return false;
  for (const int side : {1, 0}) {
    const ScalarInstr& bound = program.instrs[instr.operands[side]];
    if (bound.fn != ScalarFn::kConstant) continue;
    const double value = constant_value(bound);
    // Before the rounding, any bound acts as the whole number that it rounds to.
    if (std::isnan(value) || (!tail.rounds && value != std::floor(value))) return false;
    (instr.fn == ScalarFn::kMax ? tail.low : tail.high) =
        std::clamp<double>(std::nearbyint(static_cast<float>(value)), tail.low, tail.high);
    tail.source = instr.operands[1 - side];
    return true;
  }
  return false;
}

}  // namespace

std::optional<ScalarProgram> before_rounding(const ScalarProgram& program) {
  if (program.empty()) return std::nullopt;
  const ScalarInstr& last = program.instrs.back();
  if (last.fn != ScalarFn::kCast || !is_integer(last.dtype) || size_of(last.dtype) != 1 ||
      compute_type(program.instrs[last.operands[0]].dtype) != DType::kFloat32) {
    return std::nullopt;
  }
  Tail tail = {last.operands[0]};
  while (grow(tail, program)) {
  }
  const double lowest = last.dtype == DType::kInt8 ? -128 : 0;
  const double highest = lowest + 255;
  if (!tail.rounds || tail.low < lowest || tail.high > highest) return std::nullopt;

  ScalarProgram head = {{program.instrs.begin(), program.instrs.begin() + tail.source + 1}};
  if (head.input_count() != program.input_count()) return std::nullopt;
  int value = head.add_cast(tail.source, DType::kFloat32);
  if (tail.low > lowest) {
    value = head.add(ScalarFn::kMax, {value, head.add_constant(tail.low, DType::kFloat32)});
  }
  if (tail.high < highest) {
    head.add(ScalarFn::kMin, {value, head.add_constant(tail.high, DType::kFloat32)});
  }
  return head;
}

}  // namespace ingot::cuda

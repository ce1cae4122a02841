// Runs a float32 graph in a half type where half_kinds.h allows. A node that becomes half is
// replaced by a cast of it back to float32, which its half readers look through.
#include <algorithm>
#include <limits>

#include "compiler/passes/half_kinds.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/precision.h"

namespace ingot {
namespace {

using enum ScalarFn;
using enum HalfKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kAbsorbingMask = -1e8;  // in float32, adding a score to this changes nothing
constexpr int kMaskOperand = 3;

class Narrower {
 public:
  Narrower(Rewriter& rewriter, DType half, const NodePrecisions& precisions)
      : b_(rewriter), precisions_(precisions), kinds_(rewriter, half), half_(half) {}

  Value visit(const Node& node) {
    if (node.op == Op::kArgReduce && kinds_.of(node.inputs[0]) == kHalf) {
      return b_.clone(node, {narrowed(node.inputs[0])});
    }
    if (node.results[0].dtype != DType::kFloat32) return {};
    HalfKind kind = kinds_.of_result(node);
    // Whoever pins a layer to float32 fears for its range, so what follows stays wide too.
    if (kind == kHalf && precisions_.float_type(node) != half_) kind = kWide;
    const Value result = kind == kHalf ? b_.cast(in_half(node), DType::kFloat32) : node.result();
    kinds_.set(result, kind);
    return result;
  }

 private:
  Value number(double value) { return b_.scalar(value, DType::kFloat32); }
  Value is_infinite(Value x) { return b_.apply(kEqual, {b_.apply(kAbs, {x}), number(kInfinity)}); }

  // Keeps finite values finite, for in a row of -inf a softmax finds no largest.
  Value saturated(Value x) {
    const double largest = largest_finite(half_);
    const Value clamped = b_.apply(kMin, {b_.apply(kMax, {x, number(-largest)}), number(largest)});
    return b_.apply(kSelect, {is_infinite(x), x, clamped});
  }

  Value narrowed(Value value, bool may_be_mask = false) {
    if (value.dtype() != DType::kFloat32) return value;
    if (kinds_.of(value) == kHalf) return operand(value);
    if (const auto literal = literal_value(value); literal && !may_be_mask) {
      return make_literal(b_, *literal, {half_, value.shape()});
    }
    const Value distinct = compact(b_, value);
    return b_.broadcast(b_.cast(may_be_mask ? saturated(distinct) : distinct, half_),
                        value.shape());
  }

  // Whether a map would lose nothing that matters by reading `x` in the half type.
  bool can_narrow(const Node& map, Value x) {
    if (x.dtype() != DType::kFloat32 || kinds_.of(x) == kHalf || literal_value(x)) return true;
    return is(map.result(), kAdd) && is_constant_operand(b_, x);
  }

  bool may_have_huge_mask(const Node& node) {
    if (node.op != Op::kAttention || node.inputs.size() <= kMaskOperand) return false;
    const Value mask = node.inputs[kMaskOperand];
    if (half_ != DType::kFloat16 || mask.dtype() != DType::kFloat32) return false;
    return kinds_.of(mask) == kHuge || (kinds_.of(mask) != kHalf && !is_constant_operand(b_, mask));
  }

  // Clamping alone would change a row in which every key is masked. So each row's mask is first
  // shifted to peak at zero, which a softmax ignores. And where in float32 the mask would absorb
  // the scores, a query of zeros has the same effect.
  void allow_for_huge_mask(std::vector<Value>& operands, Value mask) {
    const Value distinct = compact(b_, mask);
    const Value peak = b_.reduce(distinct, Reduction::kMax, {3});
    const Value shift = b_.apply(kSelect, {is_infinite(peak), number(0), peak});
    const Value shifted = saturated(b_.apply(kSub, {distinct, shift}));
    operands[kMaskOperand] = b_.broadcast(b_.cast(shifted, half_), mask.shape());
    const Value absorbs = b_.apply(kLess, {peak, number(kAbsorbingMask)});
    operands[0] = b_.apply(kSelect, {absorbs, b_.scalar(0, half_), operands[0]});
  }

  Value in_half(const Node& node) {
    const bool is_map = node.op == Op::kMap;
    const std::optional<ScalarFn> fn = function_of(node.result());
    if (is_map && (!fn || !std::all_of(node.inputs.begin(), node.inputs.end(),
                                       [&](Value x) { return can_narrow(node, x); }))) {
      return b_.cast(node.result(), half_);
    }
    std::vector<Value> operands;
    for (const Value x : node.inputs) {
      const bool may_be_mask = is_map ? !literal_value(x) : operands.size() == kMaskOperand;
      operands.push_back(narrowed(x, may_be_mask));
    }
    if (may_have_huge_mask(node)) allow_for_huge_mask(operands, node.inputs[kMaskOperand]);
    if (fn) return fn == kCast ? operands[0] : b_.apply(*fn, std::move(operands));
    return b_.add(node.op, std::move(operands), {half_, node.results[0].shape}, node.attributes);
  }

  Rewriter& b_;
  const NodePrecisions& precisions_;
  HalfKinds kinds_;
  DType half_;
};

}  // namespace

Rewrites narrow_float32(DType half, const NodePrecisions& precisions) {
  return {{"narrow precision", [half, &precisions](Rewriter& b, const Node& node) {
             return Narrower(b, half, precisions).visit(node);
           }}};
}

}  // namespace ingot

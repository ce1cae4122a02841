#include "compiler/passes/half_kinds.h"

#include <algorithm>
#include <cmath>

#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;
using enum HalfKind;

constexpr double kSmallestNormalFloat16 = 0x1p-14;
constexpr double kLargestSafeFactor = 256;
constexpr int kMaskOperand = 3;
constexpr int64_t kMaxCoordinates = 4;  // products over this few elements are geometry, not layers
constexpr int64_t kMinTableElements = 1 << 14;
constexpr int64_t kMaxScannedElements = 1 << 20;

bool is_any_of(Value value, std::initializer_list<ScalarFn> fns) {
  const std::optional<ScalarFn> fn = function_of(value);
  return fn && std::find(fns.begin(), fns.end(), *fn) != fns.end();
}

bool is_bounded(Value value) {
  return is_any_of(value, {kSin, kCos, kTanh, kSigmoid, kHardSigmoid, kErf, kErfc, kAtan, kAtan2});
}

bool could_leave_range(const Node& map) {
  const Value result = map.result();
  if (is_any_of(result, {kExp, kExpm1, kSinh, kCosh, kPow})) return true;
  if (is(result, kMul) && map.inputs[0] == map.inputs[1]) return !is_bounded(map.inputs[0]);
  return std::any_of(map.inputs.begin(), map.inputs.end(), [](Value input) {
    const double size = std::abs(literal_value(input).value_or(0));
    return size != 0 && std::isfinite(size) &&
           (size < kSmallestNormalFloat16 || size > kLargestSafeFactor);
  });
}

bool is_layer(const Node& node) {
  if (node.op == Op::kMatMul) return !known_less_equal(node.inputs[0].size(-1), kMaxCoordinates);
  return node.op == Op::kConv || node.op == Op::kAttention;
}

bool follows_operands(const Node& node) {
  switch (node.op) {
    case Op::kMap:
    case Op::kConcat:
    case Op::kPad:
    case Op::kReduce:
    case Op::kArgReduce:
    case Op::kScan:
    case Op::kSort:
    case Op::kGather:
    case Op::kScatter:
    case Op::kMatMul:
    case Op::kPool:
    case Op::kSoftmax:
    case Op::kNorm: return !is_layer(node);
    default: return is_view(node.op);
  }
}

// The sums of an integer product as floats, with their scale and then perhaps their shifts.
bool is_dequantized_product(Value value) {
  while (is(value, kAdd) && (varies_only_along(operand(value, 1), 1) ||
                             varies_only_along(operand(value, 1), value.rank() - 1))) {
    value = operand(value);
  }
  return is(value, kMul) && is(operand(value), kCast) &&
         is_integer_product(*operand(operand(value)).node);
}

// The arithmetic that leads up to an index or a rounding, back to the layers that it starts from.
std::unordered_set<const Node*> index_arithmetic(const Uses& uses) {
  std::unordered_set<const Node*> found;
  // What leads to 8-bit codes needs float32 only in the epilogue that makes them.
  std::unordered_set<const Node*> quantizing;
  for (auto entry = uses.live_nodes().rbegin(); entry != uses.live_nodes().rend(); ++entry) {
    const Node& node = **entry;
    const Value result = node.result();
    const bool makes_integers = is(result, kCast) && is_integer(result.dtype());
    if (quantizing.contains(&node) || (makes_integers && size_of(result.dtype()) == 1)) {
      found.insert(&node);
      for (const Value input : node.inputs) {
        if (input.op() == Op::kMap && uses.count(input) == 1) quantizing.insert(input.node);
      }
      continue;
    }
    if (node.op == Op::kSuppress || makes_integers ||
        is_any_of(result, {kFloor, kCeil, kTrunc, kRound, kFloorDiv, kFmod, kRemainder})) {
      found.insert(&node);
    }
    if (!found.contains(&node)) continue;
    for (const Value input : node.inputs) {
      const bool starts_afresh = input.op() == Op::kNorm || input.op() == Op::kSoftmax;
      if (is_float(input.dtype()) && follows_operands(*input.node) && !starts_afresh) {
        found.insert(input.node);
      }
    }
  }
  return found;
}

// The elementwise arithmetic that leads up to a softmax, or to an attention's mask.
std::unordered_set<const Node*> score_arithmetic(const Uses& uses) {
  std::unordered_set<const Node*> found;
  for (auto entry = uses.live_nodes().rbegin(); entry != uses.live_nodes().rend(); ++entry) {
    const Node& node = **entry;
    if (node.op == Op::kAttention && node.inputs.size() > kMaskOperand) {
      found.insert(node.inputs[kMaskOperand].node);
    }
    const bool passes_on = node.op == Op::kMap || node.op == Op::kConcat || is_view(node.op);
    if (node.op != Op::kSoftmax && !(passes_on && found.contains(&node))) continue;
    for (const Value input : node.inputs) found.insert(input.node);
  }
  return found;
}

}  // namespace

double largest_finite(DType half) {
  return half == DType::kFloat16 ? 65504 : 0x1.fep127;
}

HalfKind HalfKinds::of(Value value) const {
  const auto found = notes_.kinds.find(value);
  return found != notes_.kinds.end() ? found->second : kFloat;
}

void HalfKinds::set(Value value, HalfKind kind) {
  if (kind != kFloat) notes_.kinds[value] = kind;
}

HalfKind HalfKinds::of_result(const Node& node) {
  if (node.op == Op::kConstant) return of_constant(*node.get(attr::kValue));
  if (is_literal(node)) return is_huge(constant_value(node.program.instrs.back())) ? kHuge : kFloat;
  if (is_layer(node)) {
    const auto end = node.inputs.begin() + (node.op == Op::kAttention ? 3 : 2);
    if (const HalfKind kind = greatest({node.inputs.begin(), end}); kind >= kTiny) return kind;
    return b_.is_constant(node.result()) ? kFloat : kHalf;
  }
  if (!follows_operands(node)) return kFloat;
  if (!notes_.index_arithmetic) notes_.index_arithmetic = index_arithmetic(b_.original_uses());
  if (notes_.index_arithmetic->contains(&b_.original())) return kFloat;
  if (node.op != Op::kMap) return of_follower(node);
  return ends_dequantizing() ? kHalf : of_map(node);
}

HalfKind HalfKinds::greatest(const std::vector<Value>& values) const {
  HalfKind kind = kFloat;
  for (const Value value : values) kind = std::max(kind, of(value));
  return kind;
}

bool HalfKinds::is_huge(double number) const {
  return std::isfinite(number) && std::abs(number) > largest_finite(half_);
}

bool HalfKinds::is_tiny(double number) const {
  return half_ == DType::kFloat16 && std::abs(number) < kSmallestNormalFloat16;
}

bool HalfKinds::is_embedding(const Node& gather) const {
  const Value table = gather.inputs[0];
  return of(table) == kFloat && table.rank() == 2 && gather.inputs.size() == 2 &&
         b_.is_constant(table) && !b_.is_constant(gather.result()) &&
         element_count(table.shape()).value() >= kMinTableElements;
}

bool HalfKinds::ends_dequantizing() const {
  const Value result = b_.original().result();
  if (!is_dequantized_product(result)) return false;
  const Node* user = b_.original_uses().only_user(result);
  return user == nullptr || user->op != Op::kMap || !is_dequantized_product(user->result());
}

// A mask that the caller passes in may be huge.
bool HalfKinds::masks_scores(const Node& map) const {
  if (!notes_.score_arithmetic) notes_.score_arithmetic = score_arithmetic(b_.original_uses());
  return notes_.score_arithmetic->contains(&b_.original()) &&
         std::any_of(map.inputs.begin(), map.inputs.end(), [&](Value x) {
           return is_float(x.dtype()) && of(x) == kFloat && !is_constant_operand(b_, x);
         });
}

HalfKind HalfKinds::of_constant(const Constant& constant) const {
  const std::span<const float> elements = constant.elements<float>();
  if (std::all_of(elements.begin(), elements.end(), [&](float x) { return is_tiny(x); })) {
    const bool is_zero =
        std::all_of(elements.begin(), elements.end(), [](float x) { return x == 0; });
    return is_zero ? kFloat : kTiny;
  }
  const bool has_huge =
      constant.element_count() <= kMaxScannedElements &&
      std::any_of(elements.begin(), elements.end(), [&](float x) { return is_huge(x); });
  return has_huge ? kHuge : kFloat;
}

HalfKind HalfKinds::of_follower(const Node& node) const {
  const HalfKind of_data = of(node.inputs[0]);
  const HalfKind kind = greatest(node.inputs);
  const Reduction reduction = node.get(attr::kReduction);
  const bool accumulates = reduction == Reduction::kSum || reduction == Reduction::kProduct;
  if (accumulates && kind == kHalf) return kWide;
  if (node.op == Op::kPad && is_huge(node.get(attr::kFill))) return kHuge;
  switch (node.op) {
    case Op::kNorm:
      if (of(node.inputs[1]) >= kTiny) return of(node.inputs[1]);
      return of_data == kHalf ? kHalf : kFloat;
    case Op::kSoftmax: return of_data == kHalf ? kHalf : kFloat;
    case Op::kSort: return kind == kHalf ? kFloat : kind;
    case Op::kGather: return is_embedding(node) ? kHalf : kind;
    case Op::kConcat:
    case Op::kScatter:
    case Op::kMatMul: {
      // What was kept in float32 must not be rounded merely for being stored beside half values.
      const bool has_float = std::any_of(node.inputs.begin(), node.inputs.end(), [&](Value x) {
        return is_float(x.dtype()) && of(x) == kFloat && !is_constant_operand(b_, x);
      });
      return kind == kHalf && has_float ? kFloat : kind;
    }
    default: return kind;
  }
}

HalfKind HalfKinds::of_map(const Node& node) const {
  const Value result = node.result();
  // A bound that lies far out changes nothing.
  for (const ScalarFn fn : {kMin, kMax}) {
    const std::optional<WithLiteral> bound = with_literal(result, fn);
    if (bound && is_huge(bound->number) && (bound->number > 0) == (fn == kMin)) {
      return of(bound->other);
    }
  }
  const HalfKind kind = greatest(node.inputs);
  if (kind == kHalf) return of_map_on_halves(node);
  if (kind == kTiny && is_any_of(result, {kAdd, kSub})) return of_sum_with_tiny(node);
  const bool comes_into_range = is_bounded(result) ||
                                is_any_of(result, {kSqrt, kRsqrt, kLog, kLog1p, kLog2, kLog10}) ||
                                (is(result, kDiv) && of(node.inputs[1]) >= kWide);
  return comes_into_range ? kFloat : kind;
}

HalfKind HalfKinds::of_map_on_halves(const Node& node) const {
  const Value result = node.result();
  // A last scaling, such as back to the data's own units, may give anything.
  const bool is_only_returned = b_.original_uses().of(b_.original().result()).empty();
  if ((is_only_returned && is_any_of(result, {kMul, kDiv})) || masks_scores(node)) {
    return kFloat;
  }
  const std::optional<WithLiteral> multiple = as_multiple(result);
  if (multiple && multiple->number != 0 && is_tiny(multiple->number)) return kTiny;
  return could_leave_range(node) ? kWide : kHalf;
}

// A tiny branch vanishes beside the stream that it joins, whereas a tiny constant is an epsilon.
HalfKind HalfKinds::of_sum_with_tiny(const Node& node) const {
  const int side = of(node.inputs[0]) == kTiny ? 0 : 1;
  const Value other = node.inputs[1 - side];
  if (is_constant_operand(b_, node.inputs[side])) return of(other) == kHalf ? kWide : of(other);
  return is_constant_operand(b_, other) ? kTiny : of(other);
}

}  // namespace ingot

// Runs a float32 graph in a half type where that pays and is safe.
//
// Matrix products, convolutions and attention become half. Other nodes follow their operands,
// unless the result could overflow or will be used as an index. A node that becomes half is
// replaced by a cast of it back to float32, which its half readers look through.
#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "compiler/passes/patterns.h"
#include "compiler/passes/precision.h"

namespace ingot {
namespace {

using enum ScalarFn;

// What is known of a float32 value. A node's result is usually the greatest of its operands'.
enum class Kind : uint8_t {
  kFloat,  // left as it is, though what is made of it may be half
  kHalf,
  kWide,  // could leave a half type's range, as squares and sums do
  kHuge,  // does leave it, as a mask's fill does
};

constexpr double kSmallestNormalFloat16 = 0x1p-14;
constexpr double kLargestSafeFactor = 256;
constexpr double kAbsorbingMask = -1e8;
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

// The sums of an integer product as floats, with their scale and then perhaps their shift.
bool is_dequantized_product(Value value) {
  if (is(value, kAdd) && (varies_only_along(operand(value, 1), 1) ||
 varies_only_along(operand(value, 1), value.rank() - 1))) value = operand(value);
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
    if (is(result, kCast) && size_of(result.dtype()) == 1 && is_integer(result.dtype())) {
      quantizing.insert(&node);
    }
    if (quantizing.contains(&node)) {
      found.insert(&node);
      for (const Value input : node.inputs) {
        if (input.op() == Op::kMap && uses.count(input) == 1) quantizing.insert(input.node);
      }
      continue;
    }
    if (node.op == Op::kSuppress || (is(result, kCast) && is_integer(result.dtype())) ||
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

struct Notes {
  std::unordered_map<Value, Kind> kinds;  // in the new graph; absent ones are kFloat
  std::optional<std::unordered_set<const Node*>> index_arithmetic;  // in the old one
};

class Narrower {
 public:
  Narrower(Rewriter& rewriter, DType half, const NodePrecisions& precisions)
      : b_(rewriter),
        precisions_(precisions),
        notes_(rewriter.notes<Notes>()),
        half_(half),
        largest_(half == DType::kFloat16 ? 65504 : 0x1.fep127) {}

  Value visit(const Node& node) {
    if (node.op == Op::kArgReduce && kind(node.inputs[0]) == Kind::kHalf) {
      return b_.clone(node, {narrowed(node.inputs[0])});
    }
    if (node.results[0].dtype != DType::kFloat32) return {};
    Kind result_kind = kind_of_result(node);
    // Whoever pins a layer to float32 fears for its range, so what follows stays wide too.
    if (result_kind == Kind::kHalf && precisions_.float_type(node) != half_) {
      result_kind = Kind::kWide;
    }
    const Value result =
        result_kind == Kind::kHalf ? b_.cast(in_half(node), DType::kFloat32) : node.result();
    if (result_kind != Kind::kFloat) notes_.kinds[result] = result_kind;
    return result;
  }

 private:
  Kind kind(Value value) const {
    const auto found = notes_.kinds.find(value);
    return found != notes_.kinds.end() ? found->second : Kind::kFloat;
  }

  Kind greatest_kind(const std::vector<Value>& values) const {
    Kind greatest = Kind::kFloat;
    for (const Value value : values) greatest = std::max(greatest, kind(value));
    return greatest;
  }

  bool is_huge(double number) const { return std::isfinite(number) && std::abs(number) > largest_; }

  bool has_huge_element(const Constant& constant) const {
    if (constant.element_count() > kMaxScannedElements) return false;
    const std::span<const float> elements = constant.elements<float>();
    return std::any_of(elements.begin(), elements.end(), [&](float x) { return is_huge(x); });
  }

  Kind kind_of_result(const Node& node) {
    if (node.op == Op::kConstant) {
      return has_huge_element(*node.get(attr::kValue)) ? Kind::kHuge : Kind::kFloat;
    }
    if (is_literal(node)) {
      return is_huge(constant_value(node.program.instrs.back())) ? Kind::kHuge : Kind::kFloat;
    }
    if (is_layer(node)) {
      const auto end = node.inputs.begin() + (node.op == Op::kAttention ? 3 : 2);
      if (greatest_kind({node.inputs.begin(), end}) == Kind::kHuge) return Kind::kHuge;
      return b_.is_constant(node.result()) ? Kind::kFloat : Kind::kHalf;
    }
    if (!follows_operands(node)) return Kind::kFloat;
    if (!notes_.index_arithmetic) notes_.index_arithmetic = index_arithmetic(b_.original_uses());
    if (notes_.index_arithmetic->contains(&b_.original())) return Kind::kFloat;
    if (node.op != Op::kMap) return kind_of_follower(node);
    return ends_dequantizing() ? Kind::kHalf : kind_of_map(node);
  }

  bool ends_dequantizing() const {
    const Value result = b_.original().result();
    if (!is_dequantized_product(result)) return false;
    const Node* user = b_.original_uses().only_user(result);
    return user == nullptr || user->op != Op::kMap || !is_dequantized_product(user->result());
  }

  Kind kind_of_follower(const Node& node) {
    const Value data = node.inputs[0];
    const Kind greatest = greatest_kind(node.inputs);
    const Reduction reduction = node.get(attr::kReduction);
    const bool accumulates = reduction == Reduction::kSum || reduction == Reduction::kProduct;
    if (accumulates && greatest == Kind::kHalf) return Kind::kWide;
    if (node.op == Op::kPad && is_huge(node.get(attr::kFill))) return Kind::kHuge;
    switch (node.op) {
      case Op::kNorm:
      case Op::kSoftmax: return kind(data) == Kind::kHalf ? Kind::kHalf : Kind::kFloat;
      case Op::kSort: return greatest == Kind::kHalf ? Kind::kFloat : greatest;
      case Op::kGather: return is_embedding(node) ? Kind::kHalf : greatest;
      case Op::kConcat:
      case Op::kScatter:
      case Op::kMatMul: {
        // What was kept in float32 must not be rounded merely for being stored beside half values.
        const bool has_float = std::any_of(node.inputs.begin(), node.inputs.end(), [&](Value x) {
          return is_float(x.dtype()) && kind(x) == Kind::kFloat && !is_constant_operand(b_, x);
        });
        return greatest == Kind::kHalf && has_float ? Kind::kFloat : greatest;
      }
      default: return greatest;
    }
  }

  bool is_embedding(const Node& gather) {
    const Value table = gather.inputs[0];
    return kind(table) == Kind::kFloat && table.rank() == 2 && gather.inputs.size() == 2 &&
           b_.is_constant(table) && !b_.is_constant(gather.result()) &&
           element_count(table.shape()).value() >= kMinTableElements;
  }

  Kind kind_of_map(const Node& node) const {
    const Value result = node.result();
    // A bound that lies far out changes nothing.
    for (const ScalarFn fn : {kMin, kMax}) {
      const std::optional<WithLiteral> bound = with_literal(result, fn);
      if (bound && is_huge(bound->number) && (bound->number > 0) == (fn == kMin)) {
        return kind(bound->other);
      }
    }
    const Kind greatest = greatest_kind(node.inputs);
    if (greatest == Kind::kHalf) {
      // A last scaling, such as back to the data's own units, may give anything.
      const bool is_only_returned = b_.original_uses().of(b_.original().result()).empty();
      if (is_only_returned && is_any_of(result, {kMul, kDiv})) return Kind::kFloat;
      return could_leave_range(node) ? Kind::kWide : Kind::kHalf;
    }
    const bool shrinks = is_bounded(result) ||
                         is_any_of(result, {kSqrt, kRsqrt, kLog, kLog1p, kLog2, kLog10}) ||
                         (is(result, kDiv) && kind(node.inputs[1]) >= Kind::kWide);
    return shrinks ? Kind::kFloat : greatest;
  }

  static bool could_leave_range(const Node& node) {
    const Value result = node.result();
    if (is_any_of(result, {kExp, kExpm1, kSinh, kCosh, kPow})) return true;
    if (is(result, kMul) && node.inputs[0] == node.inputs[1]) return !is_bounded(node.inputs[0]);
    return std::any_of(node.inputs.begin(), node.inputs.end(), [](Value input) {
      const double size = std::abs(literal_value(input).value_or(0));
      return size != 0 && std::isfinite(size) &&
             (size < kSmallestNormalFloat16 || size > kLargestSafeFactor);
    });
  }

  // Keeps finite values finite, for in a row of -inf a softmax finds no largest.
  Value saturated(Value x) {
    const auto number = [&](double value) { return b_.scalar(value, DType::kFloat32); };
    const Value clamped =
        b_.apply(kMin, {b_.apply(kMax, {x, number(-largest_)}), number(largest_)});
    const Value is_infinite =
        b_.apply(kEqual, {b_.apply(kAbs, {x}), number(std::numeric_limits<double>::infinity())});
    return b_.apply(kSelect, {is_infinite, x, clamped});
  }

  Value narrowed(Value value, bool may_be_mask = false) {
    if (value.dtype() != DType::kFloat32) return value;
    if (kind(value) == Kind::kHalf) return operand(value);
    if (const auto number = literal_value(value); number && !may_be_mask) {
      return make_literal(b_, *number, {half_, value.shape()});
    }
    const Value distinct = compact(b_, value);
    return b_.broadcast(b_.cast(may_be_mask ? saturated(distinct) : distinct, half_),
                        value.shape());
  }

  // Whether a map would lose nothing that matters by reading `x` in the half type.
  bool can_narrow(const Node& map, Value x) {
    if (x.dtype() != DType::kFloat32 || kind(x) == Kind::kHalf || literal_value(x)) return true;
    return is(map.result(), kAdd) && is_constant_operand(b_, x);
  }

  // In float32 a huge mask absorbs the scores, so a query with every key masked weighs them evenly.
  // A clamped mask does not, but a query of zeros has the same effect. That is worth a step only
  // where queries are masked one by one, as in a causal model's left padding.
  Value evened_query(const Node& attention, Value query) {
    if (attention.inputs.size() < 4 || half_ != DType::kFloat16) return query;
    const Value mask = attention.inputs[3];
    if (kind(mask) != Kind::kHuge || compact_shape(mask)[2] == 1) return query;
    const Value peak = b_.reduce(compact(b_, mask), Reduction::kMax, {3});
    const Value absorbs = b_.apply(kLess, {peak, b_.scalar(kAbsorbingMask, DType::kFloat32)});
    return b_.apply(kSelect, {absorbs, b_.scalar(0, half_), query});
  }

  Value in_half(const Node& node) {
    const bool is_map = node.op == Op::kMap;
    const std::optional<ScalarFn> fn = function_of(node.result());
    if (is_map && (!fn || !std::all_of(node.inputs.begin(), node.inputs.end(),
                                       [&](Value x) { return can_narrow(node, x); }))) {
      return b_.cast(node.result(), half_);
    }
    std::vector<Value> inputs;
    for (const Value x : node.inputs) {
      const bool may_be_mask = is_map ? !literal_value(x) : inputs.size() == 3;
      inputs.push_back(narrowed(x, may_be_mask));
    }
    if (node.op == Op::kAttention) inputs[0] = evened_query(node, inputs[0]);
    if (fn) return fn == kCast ? inputs[0] : b_.apply(*fn, std::move(inputs));
    return b_.add(node.op, std::move(inputs), {half_, node.results[0].shape}, node.attributes);
  }

  Rewriter& b_;
  const NodePrecisions& precisions_;
  Notes& notes_;
  DType half_;
  double largest_;
};

}  // namespace

Rewrites narrow_float32(DType half, const NodePrecisions& precisions) {
  return {{"narrow precision", [half, &precisions](Rewriter& b, const Node& node) {
             return Narrower(b, half, precisions).visit(node);
           }}};
}

}  // namespace ingot

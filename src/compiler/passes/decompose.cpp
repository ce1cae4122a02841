#include "compiler/passes/decompose.h"

#include <limits>

#include "compiler/error.h"

namespace ingot {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value widened(Builder& b, Value x) {
  return b.cast(x, compute_type(x.dtype()));
}

Value along_last_axis(Builder& b, Value x, Reduction reduction) {
  return b.reduce(x, reduction, {x.rank() - 1});
}

Value select(Builder& b, Value condition, double value, Value otherwise) {
  return b.apply(ScalarFn::kSelect, {condition, b.scalar(value, otherwise.dtype()), otherwise});
}

Value softmax(Builder& b, const Node& node) {
  const Value x = widened(b, node.inputs[0]);
  const Value peak = along_last_axis(b, x, Reduction::kMax);
  const Value shifted = b.apply(ScalarFn::kSub, {x, peak});
  const Value powers = b.apply(ScalarFn::kExp, {shifted});
  const Value total = along_last_axis(b, powers, Reduction::kSum);
  const Value result = node.get(attr::kLog)
                           ? b.apply(ScalarFn::kSub, {shifted, b.apply(ScalarFn::kLog, {total})})
                           : b.apply(ScalarFn::kDiv, {powers, total});
  if (!node.get(attr::kZeroEmptyRows)) return result;
  return select(b, b.apply(ScalarFn::kEqual, peak, -kInfinity), 0, result);
}

Value norm(Builder& b, const Node& node) {
  Value x = widened(b, node.inputs[0]);
  if (node.get(attr::kCentered)) {
    x = b.apply(ScalarFn::kSub, {x, along_last_axis(b, x, Reduction::kMean)});
  }
  const Value variance = along_last_axis(b, b.apply(ScalarFn::kMul, {x, x}), Reduction::kMean);
  const Value scale =
      b.apply(ScalarFn::kRsqrt, {b.apply(ScalarFn::kAdd, variance, node.get(attr::kEpsilon))});
  x = b.apply(ScalarFn::kMul, {x, scale});
  x = b.apply(ScalarFn::kMul, {x, widened(b, node.inputs[1])});
  return b.apply(ScalarFn::kAdd, {x, widened(b, node.inputs[2])});
}

// [B, G, S, D] as [B, H, S, D].
Value for_each_head(Builder& b, Value x, const Size& heads) {
  const Shape& shape = x.shape();
  if (shape[1] == heads) return x;
  const Shape grouped = {shape[0], shape[1], floor_div(heads, shape[1]), shape[2], shape[3]};
  return b.reshape(b.broadcast(b.unsqueeze(x, 2), grouped), {shape[0], heads, shape[2], shape[3]});
}

// Unset if there is none.
Value mask_of(Builder& b, const Node& node) {
  if (node.op == Op::kAttention) return node.own_input_count() > 3 ? node.inputs[3] : Value{};
  const Value keys = b.iota(node.inputs[1].size(2));
  const auto bound = [&](int i) { return b.unsqueeze(b.unsqueeze(node.inputs[i], 1), 3); };
  return b.apply(ScalarFn::kAnd, {b.apply(ScalarFn::kLessEqual, {bound(3), keys}),
                                  b.apply(ScalarFn::kLess, {keys, bound(4)})});
}

Value attention(Builder& b, const Node& node) {
  const Value q = widened(b, node.inputs[0]);
  const Value k = for_each_head(b, widened(b, node.inputs[1]), q.size(1));
  const Value v = for_each_head(b, widened(b, node.inputs[2]), q.size(1));
  Value scores = b.apply(ScalarFn::kMul, b.matmul(q, k), node.get(attr::kScale));
  if (const Value mask = mask_of(b, node)) {
    scores = mask.dtype() == DType::kBool
                 ? select(b, b.apply(ScalarFn::kNot, {mask}), -kInfinity, scores)
                 : b.apply(ScalarFn::kAdd, {scores, widened(b, mask)});
  }
  if (node.get(attr::kCausal)) {
    const Value queries = b.unsqueeze(b.iota(q.size(2)), 1);
    const Value is_ahead = b.apply(ScalarFn::kLess, {queries, b.iota(k.size(2))});
    scores = select(b, is_ahead, -kInfinity, scores);
  }
  const Value weights = b.softmax(scores, -1, /*log=*/false, /*zero_empty_rows=*/true);
  return b.matmul(weights, b.transpose(v, 2, 3));
}

// uint8 [N, K]
Value unpacked_codes(Builder& b, Value codes, int bits) {
  if (bits == 8) return codes;
  const Value bytes = b.unsqueeze(codes, 2);
  const Value low = b.apply(ScalarFn::kAnd, {bytes, b.integer(15, DType::kUInt8)});
  const Value high = b.apply(ScalarFn::kShiftRight, {bytes, b.integer(4, DType::kUInt8)});
  return b.reshape(b.concat({low, high}, 2), {codes.size(0), codes.size(1) * 2});
}

Value quantized_matmul(Builder& b, const Node& node) {
  const Value a = node.inputs[0];
  const Value codes = unpacked_codes(b, node.inputs[1], node.get(attr::kBits));
  const Value scales = b.unsqueeze(b.cast(node.inputs[2], DType::kFloat32), 2);
  const Value offsets = b.unsqueeze(b.cast(node.inputs[3], DType::kFloat32), 2);
  const Shape grouped = {codes.size(0), scales.size(1), floor_div(codes.size(1), scales.size(1))};
  Value weight = b.cast(b.reshape(codes, grouped), DType::kFloat32);
  weight = b.apply(ScalarFn::kAdd, {b.apply(ScalarFn::kMul, {weight, scales}), offsets});
  return b.matmul(a, b.cast(b.reshape(weight, codes.shape()), a.dtype()));
}

Value integer_product(Builder& b, const Node& node) {
  const Value x = b.cast(node.inputs[0], DType::kInt32);
  const Value weight = b.cast(node.inputs[1], DType::kInt32);
  return b.add(node.op, {x, weight}, {DType::kInt32, node.results[0].shape}, node.attributes);
}

Value widened_result(Builder& b, const Node& composite) {
  switch (composite.op) {
    case Op::kSoftmax: return softmax(b, composite);
    case Op::kNorm: return norm(b, composite);
    case Op::kAttention:
    case Op::kRangedAttention: return attention(b, composite);
    case Op::kQuantizedMatMul: return quantized_matmul(b, composite);
    case Op::kMatMul:
    case Op::kConv: return integer_product(b, composite);
    default: raise(INGOT_INTERNAL, "internal error: cannot decompose {}", name_of(composite.op));
  }
}

}  // namespace

Value decompose(Builder& builder, const Node& composite) {
  const Value result = widened_result(builder, composite);
  if (composite.program.empty()) return builder.cast(result, composite.results[0].dtype);

  const DType own = is_integer_product(composite) ? DType::kInt32 : composite.inputs[0].dtype();
  std::vector<Value> operands = {builder.cast(result, own)};
  operands.insert(operands.end(), composite.inputs.begin() + composite.own_input_count(),
                  composite.inputs.end());
  return builder.map(composite.program, std::move(operands));
}

}  // namespace ingot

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

Value attention(Builder& b, const Node& node) {
  const Value q = widened(b, node.inputs[0]);
  const Value k = for_each_head(b, widened(b, node.inputs[1]), q.size(1));
  const Value v = for_each_head(b, widened(b, node.inputs[2]), q.size(1));
  Value scores = b.apply(ScalarFn::kMul, b.matmul(q, k), node.get(attr::kScale));
  if (node.own_input_count() > 3) {
    const Value mask = node.inputs[3];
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

Value widened_result(Builder& b, const Node& composite) {
  switch (composite.op) {
    case Op::kSoftmax: return softmax(b, composite);
    case Op::kNorm: return norm(b, composite);
    case Op::kAttention: return attention(b, composite);
    default: raise(INGOT_INTERNAL, "internal error: cannot decompose {}", name_of(composite.op));
  }
}

}  // namespace

Value decompose(Builder& builder, const Node& composite) {
  const Value result = widened_result(builder, composite);
  if (composite.program.empty()) return builder.cast(result, composite.results[0].dtype);

  std::vector<Value> operands = {builder.cast(result, composite.inputs[0].dtype())};
  operands.insert(operands.end(), composite.inputs.begin() + composite.own_input_count(),
                  composite.inputs.end());
  return builder.map(composite.program, std::move(operands));
}

}  // namespace ingot

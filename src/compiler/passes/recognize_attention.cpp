// Attention that a model spells out: a product, scales and masks, a softmax, and another product.
//
// The attention node gives zeros for a row with no key left, where the spelt-out form gives NaN or
// an even mixture. So the mask, or the query, is adjusted to give what the model gave.
#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kHidingFill = -1e4;      // a score this low gets no weight beside a real one
constexpr double kAbsorbingFill = -1e30;  // adding a real score to this one changes nothing
constexpr int kMaxDepth = 12;

struct Mask {
  Value value;  // added to the scores, or else a bool that is true for those that stay
  double scale = 1;
  double fill = 0;  // for the scores that do not stay

  bool is_added() const { return value.dtype() != DType::kBool; }
};

struct Scores {
  const Node* product = nullptr;
  double scale = 1;
  std::vector<Mask> masks;
};

// A cast, or a reshape of the axes before the matrices.
bool keeps_matrices(Value value) {
  if (is_float_cast(value)) return true;
  return value.op() == Op::kReshape && value.rank() >= 2 && operand(value).rank() >= 2 &&
         value.size(-1) == operand(value).size(-1) && value.size(-2) == operand(value).size(-2);
}

std::optional<Scores> find_scores(Rewriter& b, Value value, Scores scores, int depth) {
  if (depth == kMaxDepth || b.use_count(value) != 1) return std::nullopt;
  if (value.op() == Op::kMatMul && value.node->program.empty()) {
    scores.product = value.node;
    return scores;
  }
  if (keeps_matrices(value)) return find_scores(b, operand(value), std::move(scores), depth + 1);
  if (const auto multiple = as_multiple(value)) {
    scores.scale *= multiple->number;
    if (!std::isfinite(scores.scale) || scores.scale <= 0) return std::nullopt;
    return find_scores(b, multiple->other, std::move(scores), depth + 1);
  }
  for (int side = 0; side < 2; ++side) {
    Scores masked = scores;
    Value rest;
    if (is(value, kAdd)) {
      rest = operand(value, side);
      masked.masks.push_back({operand(value, 1 - side), scores.scale});
    } else if (const auto fill =
                   is(value, kSelect) ? literal_value(operand(value, 2 - side)) : std::nullopt) {
      rest = operand(value, 1 + side);
      const Value condition = compact(b, operand(value, 0));
      const Value stays = side == 0 ? condition : b.apply(kNot, {condition});
      masked.masks.push_back({b.broadcast(stays, value.shape()), 1, *fill * scores.scale});
    }
    if (auto found = rest ? find_scores(b, rest, std::move(masked), depth + 1) : std::nullopt) {
      return found;
    }
  }
  return std::nullopt;
}

bool is_known_finite(const Mask& mask) {
  Value value = mask.value;
  while (is_view(value.op())) value = operand(value);
  const auto is_finite = [&](int index) {
    return std::isfinite(literal_value(operand(value, index)).value_or(kInfinity));
  };
  return mask.is_added() && mask.scale <= 1 && is(value, kSelect) && is_finite(1) && is_finite(2);
}

// The batch and head sizes: the model's own if it has them anywhere.
Shape leading_sizes(const Scores& scores) {
  const Value q = scores.product->inputs[0];
  std::vector<Value> witnesses = {q};
  for (const Mask& mask : scores.masks) witnesses.push_back(mask.value);
  if (keeps_matrices(q)) witnesses.push_back(operand(q));
  for (const Value witness : witnesses) {
    if (witness.rank() == 4) return {witness.size(0), witness.size(1)};
  }
  if (q.rank() < 4) return {q.rank() == 3 ? q.size(0) : 1, 1};
  return {element_count(Shape(q.shape().begin(), q.shape().end() - 3)), q.size(-3)};
}

class AttentionBuilder {
 public:
  AttentionBuilder(Builder& builder, const Scores& scores)
      : b_(builder), scores_(scores), leading_(leading_sizes(scores)) {}

  Value build(Value transposed_v, bool zeroes_empty_rows) {
    q_ = with_heads(scores_.product->inputs[0]);
    const Value k = with_heads(scores_.product->inputs[1]);
    const Value v = b_.transpose(with_heads(transposed_v), 2, 3);
    if (!scores_.masks.empty() && !build_mask(zeroes_empty_rows)) return {};
    return b_.attention(q_, k, v, mask_, scores_.scale, /*causal=*/false);
  }

 private:
  Value with_heads(Value x) {
    if (x.rank() > 2) return b_.reshape(x, {leading_[0], leading_[1], x.size(-2), x.size(-1)});
    return b_.broadcast(x, {leading_[0], leading_[1], x.size(0), x.size(1)});
  }

  Value distinct(const Mask& mask) {
    const Value elements = compact(b_, mask.value);
    const bool has_no_leading_axes =
        element_count(elements.shape()) == elements.size(-2) * elements.size(-1);
    if (has_no_leading_axes)
      return b_.reshape(elements, {1, 1, elements.size(-2), elements.size(-1)});
    if (mask.value.rank() == 4 && mask.value.size(1) == leading_[1]) return elements;
    Shape shape = mask.value.shape();
    std::copy(elements.shape().end() - 2, elements.shape().end(), shape.end() - 2);
    return with_heads(b_.broadcast(elements, shape));
  }

  Value number(double value) { return b_.scalar(value, q_.dtype()); }

  // False if no mask can be relied on to give the same values.
  bool build_mask(bool zeroes_empty_rows) {
    const Mask& first = scores_.masks.front();
    if (scores_.masks.size() == 1 && !first.is_added() && first.fill <= kHidingFill) {
      hide(first, zeroes_empty_rows);
      return true;
    }
    for (auto mask = scores_.masks.rbegin(); mask != scores_.masks.rend(); ++mask) {
      if (!cover_with(*mask)) return false;
    }
    if (!zeroes_empty_rows && (scores_.masks.size() != 1 || !is_known_finite(first))) {
      const Value peak = b_.reduce(mask_, Reduction::kMax, {3});
      const Value is_empty = b_.apply(kEqual, {peak, number(-kInfinity)});
      mask_ = b_.apply(kSelect, {is_empty, number(std::nan("")), mask_});
    }
    return true;
  }

  // A bool mask replaces a score, as the model did, even one that is not finite.
  void hide(const Mask& mask, bool zeroes_empty_rows) {
    mask_ = distinct(mask);
    const bool is_finite = std::isfinite(mask.fill);
    if (!is_finite && zeroes_empty_rows) return;
    const Value is_empty = b_.apply(kNot, {b_.reduce(mask_, Reduction::kMax, {3})});
    q_ = b_.apply(kSelect, {is_empty, number(is_finite ? 0 : std::nan("")), q_});
    mask_ = b_.apply(kOr, {mask_, is_empty});
  }

  // Applies `mask` over those that the model applied before it.
  bool cover_with(const Mask& mask) {
    if (mask.is_added()) {
      if (mask.value.dtype() != q_.dtype()) return false;
      const Value term = b_.apply(kMul, {distinct(mask), number(mask.scale)});
      mask_ = mask_ ? b_.apply(kAdd, {mask_, term}) : term;
      return true;
    }
    const bool absorbs = mask.fill <= kAbsorbingFill && q_.dtype() != DType::kFloat16;
    if (!absorbs && mask.fill != -kInfinity) return false;
    mask_ = b_.apply(kSelect, {distinct(mask), mask_ ? mask_ : number(0), number(mask.fill)});
    return true;
  }

  Builder& b_;
  const Scores& scores_;
  Shape leading_;
  Value q_;
  Value mask_;
};

Value recognize(Rewriter& b, const Node& node) {
  if (node.op != Op::kMatMul || !node.program.empty()) return {};
  Value weights = node.inputs[0];
  while (keeps_matrices(weights) && b.use_count(weights) == 1) weights = operand(weights);
  if (weights.op() != Op::kSoftmax || weights.node->get(attr::kLog) || b.use_count(weights) != 1) {
    return {};
  }
  const std::optional<Scores> scores = find_scores(b, operand(weights), {}, 0);
  if (!scores || scores->product->results[0].dtype != node.results[0].dtype) return {};
  // Two linear layers with a softmax between them are better off with their weights packed.
  if (b.is_constant(scores->product->inputs[1]) || b.is_constant(node.inputs[1])) return {};

  const Value attention =
      AttentionBuilder(b, *scores).build(node.inputs[1], weights.node->get(attr::kZeroEmptyRows));
  return attention ? b.reshape(attention, node.results[0].shape) : Value{};
}

}  // namespace

Rewrites recognize_attention() {
  return {{"attention", recognize}};
}

}  // namespace ingot

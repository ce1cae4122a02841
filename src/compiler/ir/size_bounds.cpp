// What can be proved about a size from the ranges of its symbols.
#include <algorithm>
#include <cstdlib>

#include "compiler/ir/size_algebra.h"

namespace ingot {
namespace {

using Kind = SizeAtom::Kind;

// Proofs leave larger numbers alone, so that their own arithmetic does not overflow.
constexpr int64_t kLargestInProof = int64_t{1} << 40;
constexpr int kProofDepth = 4;

bool is_infinite(int64_t bound) {
  return bound >= kUnbounded || bound <= -kUnbounded;
}

int64_t bound_product(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product)) {
    return (a < 0) == (b < 0) ? kUnbounded : -kUnbounded;
  }
  return std::max(product, -kUnbounded);
}

// `loosest` is the infinity that is always a sound answer for this end of a range.
int64_t bound_sum(int64_t a, int64_t b, int64_t loosest) {
  int64_t sum = 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_add_overflow(a, b, &sum)) return loosest;
  return std::max(sum, -kUnbounded);
}

Range multiply(Range a, Range b) {
  const auto [low, high] = std::minmax({bound_product(a.min, b.min), bound_product(a.min, b.max),
                                        bound_product(a.max, b.min), bound_product(a.max, b.max)});
  return {low, high};
}

Range range_of_quotient(Range a, Range b) {
  if (b.min < 0) return {};
  const int64_t smallest = std::max<int64_t>(b.min, 1);
  const int64_t largest = std::max<int64_t>(b.max, 1);
  Range result;
  if (a.min != -kUnbounded) {
    result.min = fold_atom(Kind::kFloorDiv, a.min, a.min < 0 ? smallest : largest);
  }
  if (a.max != kUnbounded) {
    result.max = fold_atom(Kind::kFloorDiv, a.max, a.max < 0 ? largest : smallest);
  }
  if (b.min == 0) result = {std::min<int64_t>(result.min, 0), std::max<int64_t>(result.max, 0)};
  return result;
}

bool is_modest(const Size& size) {
  const auto modest = [](int64_t n) { return n > -kLargestInProof && n < kLargestInProof; };
  return modest(size.constant_part()) &&
         std::all_of(size.terms().begin(), size.terms().end(),
                     [&](const SizeTerm& term) { return modest(term.coefficient); });
}

// Writes each atom as its minimum plus something non-negative. That shows `a*b - a >= 0` for b >=
// 1, which ranges alone do not.
bool grows_from_minimum(const Size& size) {
  Size shifted = size.constant_part();
  for (const SizeTerm& term : size.terms()) {
    Size product = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      const int64_t lowest = atom->symbol.range.min;
      if (std::abs(lowest) >= (1 << 20) || !is_modest(product)) return false;
      product = product * (SizeAlgebra::of(atom) + lowest);
    }
    shifted = shifted + product;
  }
  return shifted.constant_part() >= 0 &&
         std::all_of(shifted.terms().begin(), shifted.terms().end(),
                     [](const SizeTerm& term) { return term.coefficient > 0; });
}

bool is_non_negative(const Size& size, int depth);

// Tries to prove `rest + weight * atom >= 0` from the atom's definition.
bool holds_by_definition(const Size& rest, int64_t weight, const SizeAtom& atom, int depth) {
  if (!is_modest(atom.left) || !is_modest(atom.right) || std::abs(weight) >= (1 << 20))
    return false;
  if (atom.kind == Kind::kMin || atom.kind == Kind::kMax) {
    const bool either_suffices = (atom.kind == Kind::kMax) == (weight > 0);
    if (is_non_negative(rest + atom.left * weight, depth) == either_suffices)
      return either_suffices;
    return is_non_negative(rest + atom.right * weight, depth);
  }
  if (atom.kind == Kind::kFloorDiv && atom.right.is_constant() && atom.right.value() < (1 << 20)) {
    // divisor * atom lies in (left - divisor, left], and an integer above -1 is not negative.
    const Size& divisor = atom.right;
    const Size worst = weight > 0 ? atom.left - divisor + 1 : atom.left;
    return is_non_negative(rest * divisor + worst * weight + divisor - 1, depth);
  }
  return false;
}

bool is_non_negative(const Size& size, int depth) {
  const Range range = size.range();
  if (range.min >= 0) return true;
  if (range.max < 0 || depth == 0 || !is_modest(size)) return false;
  if (grows_from_minimum(size)) return true;
  for (const SizeTerm& term : size.terms()) {
    if (term.factors.size() != 1 || term.factors[0]->kind == Kind::kSymbol) continue;
    const Size rest = size - SizeAlgebra::collect({term});
    if (holds_by_definition(rest, term.coefficient, *term.factors[0], depth - 1)) return true;
  }
  return false;
}

}  // namespace

Range range_of_atom(Kind kind, const Size& left, const Size& right) {
  const Range a = left.range();
  const Range b = right.range();
  switch (kind) {
    case Kind::kMin: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Kind::kMax: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Kind::kFloorDiv: return range_of_quotient(a, b);
    default:
      if (b.min < 0) return {};
      return {0, b.max == kUnbounded ? kUnbounded : std::max<int64_t>(b.max - 1, 0)};
  }
}

Range Size::range() const {
  if (is_constant()) return {std::max(constant_, -kUnbounded), std::max(constant_, -kUnbounded)};
  Range sum{constant_, constant_};
  for (const SizeTerm& term : terms()) {
    Range product{term.coefficient, term.coefficient};
    for (const AtomPtr& atom : term.factors) product = multiply(product, atom->symbol.range);
    sum = {bound_sum(sum.min, product.min, -kUnbounded),
           bound_sum(sum.max, product.max, kUnbounded)};
  }
  return sum;
}

bool known_less_equal(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  if (a == b || a.range().max <= b.range().min) return true;
  return is_modest(a) && is_modest(b) && is_non_negative(b - a, kProofDepth);
}

bool known_less(const Size& a, const Size& b) {
  return a.constant_part() != kUnbounded && known_less_equal(a + 1, b);
}

}  // namespace ingot

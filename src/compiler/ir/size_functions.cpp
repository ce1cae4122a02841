// Division, remainder, minimum and maximum of sizes, simplified so that equal ones look equal.
#include <algorithm>
#include <numeric>

#include "compiler/ir/size_algebra.h"

namespace ingot {
namespace {

using Kind = SizeAtom::Kind;

// `size` is `quotient * divisor + rest`, with the rest's constant in [0, divisor).
struct Split {
  Size quotient;
  Size rest;
};

Split split_multiples(const Size& size, int64_t divisor) {
  Polynomial quotient{{fold_atom(Kind::kFloorDiv, size.constant_part(), divisor), {}}};
  Polynomial rest{{fold_atom(Kind::kMod, size.constant_part(), divisor), {}}};
  for (const SizeTerm& term : size.terms()) {
    if (term.coefficient % divisor == 0) {
      quotient.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
    }
  }
  return {SizeAlgebra::collect(std::move(quotient)), SizeAlgebra::collect(std::move(rest))};
}

// The atom, if `size` is one division by a positive constant, plus a constant.
const SizeAtom* as_offset_division(const Size& size) {
  if (size.terms().size() != 1) return nullptr;
  const SizeTerm& term = size.terms()[0];
  if (term.coefficient != 1 || term.factors.size() != 1) return nullptr;
  const SizeAtom& atom = *term.factors[0];
  const bool matches =
      atom.kind == Kind::kFloorDiv && atom.right.is_constant() && atom.right.value() > 0;
  return matches ? &atom : nullptr;
}

Size floor_div_by_constant(const Size& a, int64_t divisor) {
  const auto [quotient, rest] = split_multiples(a, divisor);
  if (rest.is_constant()) return quotient;

  int64_t common = divisor;
  for (const SizeTerm& term : rest.terms()) common = std::gcd(common, term.coefficient);
  if (common > 1) {
    return quotient + floor_div(split_multiples(rest, common).quotient, divisor / common);
  }
  if (const SizeAtom* inner = as_offset_division(rest)) {
    return quotient +
           floor_div(inner->left + inner->right * rest.constant_part(), inner->right * divisor);
  }
  return quotient + SizeAlgebra::atom(Kind::kFloorDiv, rest, divisor);
}

Size commutative_atom(Kind kind, const Size& a, const Size& b) {
  return a.to_string() < b.to_string() ? SizeAlgebra::atom(kind, a, b)
                                       : SizeAlgebra::atom(kind, b, a);
}

}  // namespace

int64_t fold_atom(Kind kind, int64_t left, int64_t right) {
  if (kind == Kind::kMin) return std::min(left, right);
  if (kind == Kind::kMax) return std::max(left, right);
  if (right == 0) return 0;
  if (right == -1) return kind == Kind::kMod ? 0 : (-Size(left)).value();
  const bool rounds_up = left % right != 0 && (left < 0) != (right < 0);
  if (kind == Kind::kMod) return left % right + (rounds_up ? right : 0);
  return left / right - (rounds_up ? 1 : 0);
}

Size floor_div(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return fold_atom(Kind::kFloorDiv, a.value(), b.value());
  if (b == 0) return 0;
  if (const std::optional<Size> quotient = divide_exactly(a, b)) return *quotient;
  if (!b.is_constant()) return SizeAlgebra::atom(Kind::kFloorDiv, a, b);
  return b.value() > 0 ? floor_div_by_constant(a, b.value())
                       : floor_div_by_constant(-a, -b.value());
}

Size ceil_div(const Size& a, const Size& b) {
  if (const std::optional<Size> quotient = divide_exactly(a, b)) return *quotient;
  return b.range().min > 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Size mod(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return fold_atom(Kind::kMod, a.value(), b.value());
  if (b == 0 || divide_exactly(a, b)) return 0;
  Size rest = b.is_constant() && b.value() > 0 ? split_multiples(a, b.value()).rest : a;
  if (known_less_equal(0, rest) && known_less(rest, b)) return rest;
  return SizeAlgebra::atom(Kind::kMod, rest, b);
}

Size min(const Size& a, const Size& b) {
  if (known_less_equal(a, b)) return a;
  if (known_less_equal(b, a)) return b;
  return commutative_atom(Kind::kMin, a, b);
}

Size max(const Size& a, const Size& b) {
  if (known_less_equal(b, a)) return a;
  if (known_less_equal(a, b)) return b;
  return commutative_atom(Kind::kMax, a, b);
}

Size round_up(const Size& a, int64_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace ingot

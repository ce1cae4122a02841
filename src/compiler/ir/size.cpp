// The canonical form of a size, and its ring operations.
#include "compiler/ir/size.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/size_algebra.h"

namespace ingot {
namespace {

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) refuse("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) refuse("the size {} * {} overflows 64 bits", a, b);
  return product;
}

bool atom_before(const AtomPtr& a, const AtomPtr& b) {
  return a->symbol.name < b->symbol.name;
}

// Graded lexicographic order. Multiplication preserves it, which long division relies on.
bool monomial_before(const SizeTerm& a, const SizeTerm& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                      b.factors.end(), atom_before);
}

bool same_monomial(const SizeTerm& a, const SizeTerm& b) {
  return std::equal(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                    [](const AtomPtr& x, const AtomPtr& y) {
                      return x == y || x->symbol.name == y->symbol.name;
                    });
}

std::optional<SizeTerm> divide_term(const SizeTerm& a, const SizeTerm& b) {
  if (a.coefficient % b.coefficient != 0) return std::nullopt;
  SizeTerm quotient{a.coefficient / b.coefficient, {}};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors), atom_before);
  if (quotient.factors.size() + b.factors.size() != a.factors.size()) return std::nullopt;
  return quotient;
}

Size substitute_atom(const SizeAtom& atom, const std::function<Size(const Symbol&)>& replacement) {
  if (atom.kind == SizeAtom::Kind::kSymbol) return replacement(atom.symbol);
  const Size left = atom.left.substitute(replacement);
  const Size right = atom.right.substitute(replacement);
  switch (atom.kind) {
    case SizeAtom::Kind::kFloorDiv: return floor_div(left, right);
    case SizeAtom::Kind::kMod: return mod(left, right);
    case SizeAtom::Kind::kMin: return min(left, right);
    default: return max(left, right);
  }
}

}  // namespace

Polynomial SizeAlgebra::expand(const Size& size) {
  Polynomial terms(size.terms().begin(), size.terms().end());
  if (size.constant_ != 0) terms.push_back({size.constant_, {}});
  return terms;
}

Size SizeAlgebra::collect(Polynomial terms) {
  std::sort(terms.begin(), terms.end(), monomial_before);
  Size result;
  Polynomial merged;
  for (SizeTerm& term : terms) {
    if (term.factors.empty()) {
      result.constant_ = checked_add(result.constant_, term.coefficient);
    } else if (!merged.empty() && same_monomial(merged.back(), term)) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const SizeTerm& term) { return term.coefficient == 0; });
  if (!merged.empty()) result.terms_ = std::make_shared<const Polynomial>(std::move(merged));
  return result;
}

Size SizeAlgebra::atom(SizeAtom::Kind kind, const Size& left, const Size& right) {
  constexpr const char* kNames[] = {"", "floor_div", "mod", "min", "max"};
  Symbol summary{fmt::format("{}({}, {})", kNames[static_cast<int>(kind)], left.to_string(),
                             right.to_string()),
                 range_of_atom(kind, left, right), fold_atom(kind, left.hint(), right.hint())};
  if (summary.range.min == summary.range.max) return summary.range.min;
  return of(std::make_shared<const SizeAtom>(SizeAtom{kind, std::move(summary), left, right}));
}

Size::Size(Symbol symbol)
    : Size(SizeAlgebra::of(std::make_shared<const SizeAtom>(
          SizeAtom{SizeAtom::Kind::kSymbol, std::move(symbol), {}, {}}))) {}

std::span<const SizeTerm> Size::terms() const {
  return terms_ != nullptr ? std::span<const SizeTerm>(*terms_) : std::span<const SizeTerm>();
}

int64_t Size::value() const {
  if (!is_constant()) refuse("the size {} is dynamic, where a fixed one is needed", to_string());
  return constant_;
}

const Symbol* Size::as_symbol() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const SizeTerm& term = terms()[0];
  if (term.coefficient != 1 || term.factors.size() != 1) return nullptr;
  return term.factors[0]->kind == SizeAtom::Kind::kSymbol ? &term.factors[0]->symbol : nullptr;
}

int64_t Size::hint() const {
  int64_t sum = constant_;
  for (const SizeTerm& term : terms()) {
    int64_t product = term.coefficient;
    for (const AtomPtr& atom : term.factors) product = checked_multiply(product, atom->symbol.hint);
    sum = checked_add(sum, product);
  }
  return sum;
}

Size Size::substitute(const std::function<Size(const Symbol&)>& replacement) const {
  Size sum = constant_;
  for (const SizeTerm& term : terms()) {
    Size product = term.coefficient;
    for (const AtomPtr& atom : term.factors)
      product = product * substitute_atom(*atom, replacement);
    sum = sum + product;
  }
  return sum;
}

void Size::for_each_symbol(const std::function<void(const Symbol&)>& visit) const {
  for (const SizeTerm& term : terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == SizeAtom::Kind::kSymbol) visit(atom->symbol);
      atom->left.for_each_symbol(visit);
      atom->right.for_each_symbol(visit);
    }
  }
}

std::string Size::to_string() const {
  if (is_constant()) return std::to_string(constant_);
  std::string text;
  for (const SizeTerm& term : SizeAlgebra::expand(*this)) {
    const bool is_negative = term.coefficient < 0;
    if (text.empty()) {
      text = is_negative ? "-" : "";
    } else {
      text += is_negative ? " - " : " + ";
    }
    std::string product = std::to_string(term.coefficient).substr(is_negative ? 1 : 0);
    if (product == "1" && !term.factors.empty()) product.clear();
    for (const AtomPtr& atom : term.factors) {
      product += (product.empty() ? "" : "*") + atom->symbol.name;
    }
    text += product;
  }
  return text;
}

bool operator==(const Size& a, const Size& b) {
  if (a.constant_ != b.constant_) return false;
  if (a.terms_ == b.terms_) return true;
  return std::equal(a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end(),
                    [](const SizeTerm& x, const SizeTerm& y) {
                      return x.coefficient == y.coefficient && same_monomial(x, y);
                    });
}

Size operator+(const Size& a, const Size& b) {
  if (a.is_constant() || b.is_constant()) {
    Size sum = a.is_constant() ? b : a;
    sum.constant_ = checked_add(a.constant_, b.constant_);
    return sum;
  }
  Polynomial terms = SizeAlgebra::expand(a);
  for (SizeTerm& term : SizeAlgebra::expand(b)) terms.push_back(std::move(term));
  return SizeAlgebra::collect(std::move(terms));
}

Size operator*(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.constant_, b.constant_);
  if (a == 1) return b;
  if (b == 1) return a;
  const Polynomial right = SizeAlgebra::expand(b);
  Polynomial terms;
  for (const SizeTerm& x : SizeAlgebra::expand(a)) {
    for (const SizeTerm& y : right) {
      SizeTerm& product = terms.emplace_back();
      product.coefficient = checked_multiply(x.coefficient, y.coefficient);
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(product.factors), atom_before);
    }
  }
  return SizeAlgebra::collect(std::move(terms));
}

Size operator-(const Size& a) {
  return a * -1;
}

Size operator-(const Size& a, const Size& b) {
  return a + -b;
}

std::optional<Size> divide_exactly(const Size& a, const Size& b) {
  if (b == 0) return std::nullopt;
  if (b == -1) return -a;
  if (a.is_constant() && b.is_constant()) {
    if (a.value() % b.value() != 0) return std::nullopt;
    return a.value() / b.value();
  }
  const SizeTerm leading = SizeAlgebra::expand(b).front();
  Size quotient;
  for (Size rest = a; rest != 0;) {
    const std::optional<SizeTerm> next = divide_term(SizeAlgebra::expand(rest).front(), leading);
    if (!next) return std::nullopt;
    const Size part = SizeAlgebra::collect({*next});
    quotient = quotient + part;
    rest = rest - part * b;
  }
  return quotient;
}

bool is_multiple_of(const Size& a, int64_t divisor) {
  return a.constant_part() % divisor == 0 &&
         std::all_of(a.terms().begin(), a.terms().end(),
                     [&](const SizeTerm& term) { return term.coefficient % divisor == 0; });
}

Size element_count(const Shape& shape) {
  Size count = 1;
  for (const Size& size : shape) count = count * size;
  return count;
}

bool is_static(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](const Size& s) { return s.is_constant(); });
}

std::vector<int64_t> hints(const Shape& shape) {
  std::vector<int64_t> values;
  values.reserve(shape.size());
  for (const Size& size : shape) values.push_back(size.hint());
  return values;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Size& size : shape) text += (text.empty() ? "" : ", ") + size.to_string();
  return "[" + text + "]";
}

}  // namespace ingot

// Symbolic integers. A static size is a constant expression.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

inline constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

// Both ends are included. kUnbounded and its negative stand for infinity.
struct Range {
  int64_t min = -kUnbounded;
  int64_t max = kUnbounded;
};

// Within a graph, symbols are the same if their names are.
struct Symbol {
  std::string name;
  Range range;
  int64_t hint = 0;  // the value to tune and plan memory for
};

struct SizeAtom;

// A coefficient times a product of atoms.
struct SizeTerm {
  int64_t coefficient = 1;
  std::vector<std::shared_ptr<const SizeAtom>> factors;
};

// An immutable polynomial over atoms, in a canonical form. So `==` means "equal for every value of
// the symbols", and `!=` means only "not known to be equal".
class Size {
 public:
  Size() = default;
  Size(int64_t value) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Size(Symbol symbol);

  bool is_constant() const { return terms_ == nullptr; }
  int64_t value() const;            // refuses a size that is not constant
  const Symbol* as_symbol() const;  // null unless this is exactly one symbol
  int64_t hint() const;
  Range range() const;  // sound, though not always tight

  Size substitute(const std::function<Size(const Symbol&)>& replacement) const;
  void for_each_symbol(const std::function<void(const Symbol&)>& visit) const;
  std::string to_string() const;  // the same for equal sizes

  // The size is `constant_part()` plus the sum of `terms()`.
  int64_t constant_part() const { return constant_; }
  std::span<const SizeTerm> terms() const;

  friend bool operator==(const Size& a, const Size& b);
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);

 private:
  friend struct SizeAlgebra;

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<SizeTerm>> terms_;
};

struct SizeAtom {
  enum class Kind : uint8_t { kSymbol, kFloorDiv, kMod, kMin, kMax };

  Kind kind = Kind::kSymbol;
  Symbol symbol;  // for the other kinds: the atom's text, range and hint
  Size left;
  Size right;
};

Size operator-(const Size& a);
Size operator-(const Size& a, const Size& b);
// Division and remainder are Python's, except that dividing by zero gives zero.
Size floor_div(const Size& a, const Size& b);
Size ceil_div(const Size& a, const Size& b);
Size mod(const Size& a, const Size& b);
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);
Size round_up(const Size& a, int64_t multiple);

// The quotient, if `b` is known to divide `a`.
std::optional<Size> divide_exactly(const Size& a, const Size& b);
bool is_multiple_of(const Size& a, int64_t divisor);
bool known_less_equal(const Size& a, const Size& b);
bool known_less(const Size& a, const Size& b);

using Shape = std::vector<Size>;

Size element_count(const Shape& shape);
bool is_static(const Shape& shape);
std::vector<int64_t> hints(const Shape& shape);
std::string to_string(const Shape& shape);

}  // namespace ingot

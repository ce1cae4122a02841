#include "compiler/frontend/sympy.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <vector>

#include "compiler/frontend/size_math.h"

namespace ingot::frontend {
namespace {

using Number = std::optional<Fraction>;

constexpr int kDeepestNesting = 200;

Number whole(const std::optional<Size>& size) {
  return size ? Number(Fraction{*size}) : std::nullopt;
}

Number apply_unary(std::string_view function, const Fraction& x) {
  if (function == "Integer" || function == "ToFloat" || function == "Identity") return x;
  if (function == "floor" || function == "FloorToInt") return Fraction{x.floor()};
  if (function == "ceiling" || function == "CeilToInt") return Fraction{x.ceil()};
  if (function == "TruncToInt" || function == "TruncToFloat") return Fraction{x.trunc()};
  if (function == "Abs") return Fraction{max(x.numerator, -x.numerator), x.denominator, x.is_exact};
  return std::nullopt;
}

Number apply_binary(std::string_view function, const Fraction& a, const Fraction& b) {
  if (function == "Add") return add(a, b);
  if (function == "Mul") return multiply(a, b);
  if (function == "Rational" || function == "IntTrueDiv" || function == "FloatTrueDiv") {
    return divide(a, b);
  }
  if (a.denominator != 1 || b.denominator != 1) return std::nullopt;
  const Size& x = a.numerator;
  const Size& y = b.numerator;
  if (function == "FloorDiv" || function == "CleanDiv") return Fraction{floor_div(x, y)};
  if (function == "CeilDiv") return Fraction{-floor_div(-x, y)};
  if (function == "Mod" || function == "PythonMod") return Fraction{mod(x, y)};
  if (function == "Max") return Fraction{max(x, y)};
  if (function == "Min") return Fraction{min(x, y)};
  if (function == "Pow" || function == "PowByNatural") return whole(power(x, y));
  return std::nullopt;
}

class Parser {
 public:
  Parser(std::string_view text, const SymbolLookup& lookup) : text_(text), lookup_(lookup) {}

  Number expression(int depth) {
    int64_t integer = 0;
    const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), integer);
    if (error == std::errc()) {
      text_.remove_prefix(end - text_.data());
      return Fraction{integer};
    }
    const std::string_view function = take_through('(');
    if (function == "Symbol") return whole(lookup_(quoted_argument()));
    if (function == "Float") return real(quoted_argument());
    if (depth > kDeepestNesting) return std::nullopt;

    Number result = expression(depth + 1);
    if (result && skip(")")) return apply_unary(function, *result);
    while (result && skip(", ")) {
      const Number next = expression(depth + 1);
      result = next ? apply_binary(function, *result, *next) : std::nullopt;
    }
    return skip(")") ? result : std::nullopt;
  }

  bool at_end() const { return text_.empty(); }

 private:
  static Number real(const std::string& digits) {
    double value = 0;
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return parsed.ec == std::errc() ? Fraction::from(value) : std::nullopt;
  }

  bool skip(std::string_view token) {
    const bool found = text_.starts_with(token);
    if (found) text_.remove_prefix(token.size());
    return found;
  }

  std::string_view take_through(char last) {
    const size_t end = std::min(text_.find(last), text_.size());
    const std::string_view head = text_.substr(0, end);
    text_.remove_prefix(std::min(end + 1, text_.size()));
    return head;
  }

  // Also passes over the keyword arguments that follow it.
  std::string quoted_argument() {
    take_through('\'');
    std::string contents(take_through('\''));
    take_through(')');
    return contents;
  }

  std::string_view text_;
  const SymbolLookup& lookup_;
};

}  // namespace

std::optional<Size> parse_srepr(std::string_view text, const SymbolLookup& lookup) {
  Parser parser(text, lookup);
  const Number number = parser.expression(0);
  if (!number || !parser.at_end()) return std::nullopt;
  // A size is an integer, so any division that is left is exact.
  return number->floor();
}

std::string lone_symbol(std::string_view text) {
  constexpr std::string_view kStart = "Symbol('";
  if (!text.starts_with(kStart)) return "";
  text.remove_prefix(kStart.size());
  return std::string(text.substr(0, text.find('\'')));
}

}  // namespace ingot::frontend

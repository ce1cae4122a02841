#include "compiler/frontend/guard_code.h"

#include <charconv>

#include "compiler/error.h"
#include "compiler/frontend/guard_expression.h"

namespace ingot::frontend {
namespace {

constexpr size_t kLongestGuard = 4096;
constexpr int kDeepestNesting = 200;

using Expression = GuardExpression;
using Kind = Expression::Kind;

constexpr std::pair<std::string_view, Kind> kFunctionsOfOne[] = {
    {"abs(", Kind::kAbs},          {"math.floor(", Kind::kFloor},    {"math.ceil(", Kind::kCeil},
    {"math.trunc(", Kind::kTrunc}, {"int(", Kind::kTrunc},           {"round(", Kind::kRound},
    {"math.sqrt(", Kind::kSqrt},   {"torch._sym_sqrt(", Kind::kSqrt}};

Expression leaf(Size size) {
  return {.size = std::move(size)};
}

Expression join(Kind kind, Expression a, Expression b) {
  Expression joined = {kind};
  joined.operands.push_back(std::move(a));
  joined.operands.push_back(std::move(b));
  return joined;
}

Expression negation(Expression condition) {
  return join(Kind::kSub, leaf(1), std::move(condition));
}

// Recursive descent, from the loosest of Python's operators to the tightest.
class Parser {
 public:
  Parser(std::string_view code, const SourceProgram& source, Symbols& symbols)
      : text_(code), source_(source), symbols_(symbols) {}

  Expression whole() {
    Expression value = disjunction();
    require(text_.empty());
    return value;
  }

 private:
  static void require(bool holds) {
    if (!holds) refuse("unreadable guard");
  }

  template <typename T>
  static T require(const std::optional<T>& value) {
    if (!value) refuse("unreadable guard");
    return *value;
  }

  bool skip(std::string_view token) {
    while (text_.starts_with(' ')) text_.remove_prefix(1);
    const bool found = text_.starts_with(token);
    if (found) text_.remove_prefix(token.size());
    return found;
  }

  // Every cycle in the grammar passes through here, so that none can exhaust the stack.
  Expression nested(Expression (Parser::*rule)()) {
    require(++depth_ <= kDeepestNesting);
    Expression value = (this->*rule)();
    --depth_;
    return value;
  }

  Expression disjunction() {
    Expression value = conjunction();
    while (skip("or ")) value = join(Kind::kMax, std::move(value), conjunction());
    return value;
  }

  Expression conjunction() {
    Expression value = comparison();
    while (skip("and ")) value = join(Kind::kMin, std::move(value), comparison());
    return value;
  }

  Expression comparison() {
    if (skip("not ")) return negation(nested(&Parser::comparison));
    Expression left = sum();
    if (skip("==")) return join(Kind::kEqual, std::move(left), sum());
    if (skip("!=")) return negation(join(Kind::kEqual, std::move(left), sum()));
    if (skip("<=")) return join(Kind::kLessEqual, std::move(left), sum());
    if (skip(">=")) return join(Kind::kLessEqual, sum(), std::move(left));
    if (skip("<")) return join(Kind::kLess, std::move(left), sum());
    if (skip(">")) return join(Kind::kLess, sum(), std::move(left));
    return left;
  }

  Expression sum() {
    for (Expression value = product();;) {
      if (skip("+")) {
        value = join(Kind::kAdd, std::move(value), product());
      } else if (skip("-")) {
        value = join(Kind::kSub, std::move(value), product());
      } else {
        return value;
      }
    }
  }

  Expression product() {
    for (Expression value = factor();;) {
      if (skip("*")) {
        value = join(Kind::kMul, std::move(value), factor());
      } else if (skip("//")) {
        value = join(Kind::kFloorDiv, std::move(value), factor());
      } else if (skip("/")) {
        value = join(Kind::kDiv, std::move(value), factor());
      } else if (skip("%")) {
        value = join(Kind::kMod, std::move(value), factor());
      } else {
        return value;
      }
    }
  }

  Expression factor() {
    if (skip("-")) return join(Kind::kSub, leaf(0), nested(&Parser::factor));
    Expression base = atom();
    if (skip("**")) return join(Kind::kPow, std::move(base), nested(&Parser::factor));
    return base;
  }

  Expression atom() {
    if (skip("True")) return leaf(1);
    if (skip("False")) return leaf(0);
    if (skip("max(") || skip("torch.sym_max(")) return fold(Kind::kMax);
    if (skip("min(") || skip("torch.sym_min(")) return fold(Kind::kMin);
    if (skip("(") || skip("float(") || skip("torch.sym_float(")) return enclosed();
    for (const auto& [name, kind] : kFunctionsOfOne) {
      if (skip(name)) return {kind, {enclosed()}};
    }
    return text_.starts_with("L[") ? leaf(input_size()) : number();
  }

  Expression enclosed() {
    Expression value = nested(&Parser::disjunction);
    require(skip(")"));
    return value;
  }

  Expression fold(Kind kind) {
    Expression value = nested(&Parser::disjunction);
    while (skip(",")) value = join(kind, std::move(value), nested(&Parser::disjunction));
    require(skip(")"));
    return value;
  }

  Expression number() {
    const size_t digits = text_.find_first_not_of("0123456789");
    if (digits == std::string_view::npos || (text_[digits] != '.' && text_[digits] != 'e')) {
      return leaf(literal<int64_t>());
    }
    return {.kind = Kind::kReal, .real = literal<double>()};
  }

  template <typename T>
  T literal() {
    T value = 0;
    const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), value);
    require(error == std::errc());
    text_.remove_prefix(end - text_.data());
    return value;
  }

  // The signature calls the items of *args "args_0" and so on, where guards say "L['args'][0]".
  static std::string as_variadic(const std::string& path) {
    const size_t end = path.find("']");
    const size_t underscore = path.rfind('_', end);
    if (end == std::string::npos || underscore == std::string::npos) return path;
    return fmt::format("{}'][{}]{}", path.substr(0, underscore),
                       path.substr(underscore + 1, end - underscore - 1), path.substr(end + 2));
  }

  const Argument& input() {
    const std::vector<std::string>& paths = source_.convention.leaf_paths;
    size_t leaf = 0;
    for (size_t i = 0; i < source_.inputs.size() && leaf < paths.size(); ++i) {
      if (source_.inputs[i].kind != InputRole::Kind::kUser) continue;
      const std::string& path = paths[leaf++];
      if (skip(path) || skip(as_variadic(path)) || skip("L['kwargs']" + path.substr(1)) ||
          skip(fmt::format("L['flat_args'][{}]", leaf - 1))) {
        return source_.graph.inputs[i];
      }
    }
    refuse("unreadable guard");
  }

  Size input_size() {
    const Argument& argument = input();
    if (argument.kind == Argument::Kind::kSymInt) {
      return require(symbols_.find(source_.graph.sizes.at(argument.text)));
    }
    require(argument.kind == Argument::Kind::kTensor && skip(".size()["));
    const std::vector<SourceSize>& sizes = source_.graph.meta(argument.text).sizes;
    const int64_t axis = literal<int64_t>();
    require(skip("]") && axis >= 0 && axis < sizes.size());
    return require(symbols_.find(sizes[axis]));
  }

  std::string_view text_;
  const SourceProgram& source_;
  Symbols& symbols_;
  int depth_ = 0;
};

}  // namespace

std::optional<Size> parse_guard_code(std::string_view code, const SourceProgram& source,
                                     Symbols& symbols) {
  if (code.size() > kLongestGuard) return std::nullopt;
  try {
    const Expression expression = Parser(code, source, symbols).whole();
    const std::optional<Size> exact = exact_condition(expression);
    return exact ? exact : condition_near_example(expression);
  } catch (const CompileError&) {
    return std::nullopt;
  }
}

}  // namespace ingot::frontend

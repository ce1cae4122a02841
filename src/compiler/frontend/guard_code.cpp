#include "compiler/frontend/guard_code.h"

#include <charconv>

#include "compiler/error.h"
#include "compiler/frontend/size_math.h"

namespace ingot::frontend {
namespace {

constexpr size_t kLongestGuard = 4096;  // which also bounds the recursion

// Recursive descent, from the loosest of Python's operators to the tightest.
class Parser {
 public:
  Parser(std::string_view code, const SourceProgram& source, Symbols& symbols)
      : text_(code), source_(source), symbols_(symbols) {}

  Size whole() {
    Size value = disjunction();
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

  Size disjunction() {
    Size value = conjunction();
    while (skip("or ")) value = max(value, conjunction());
    return value;
  }

  Size conjunction() {
    Size value = comparison();
    while (skip("and ")) value = min(value, comparison());
    return value;
  }

  Size comparison() {
    if (skip("not ")) return 1 - comparison();
    Size left = sum();
    if (skip("==")) return is_equal(left, sum());
    if (skip("!=")) return 1 - is_equal(left, sum());
    if (skip("<=")) return is_less_equal(left, sum());
    if (skip(">=")) return is_less_equal(sum(), left);
    if (skip("<")) return is_less_equal(left + 1, sum());
    if (skip(">")) return is_less_equal(sum() + 1, left);
    return left;
  }

  Size sum() {
    for (Size value = product();;) {
      if (skip("+")) {
        value = value + product();
      } else if (skip("-")) {
        value = value - product();
      } else {
        return value;
      }
    }
  }

  Size product() {
    for (Size value = factor();;) {
      if (skip("*")) {
        value = value * factor();
      } else if (skip("//")) {
        value = floor_div(value, factor());
      } else if (skip("%")) {
        value = mod(value, factor());
      } else {
        return value;
      }
    }
  }

  Size factor() {
    if (skip("-")) return -factor();
    const Size base = atom();
    return skip("**") ? require(power(base, factor())) : base;
  }

  Size atom() {
    if (skip("True")) return 1;
    if (skip("False")) return 0;
    if (skip("max(") || skip("torch.sym_max(")) return fold(max);
    if (skip("min(") || skip("torch.sym_min(")) return fold(min);
    if (skip("(")) return fold(nullptr);
    return text_.starts_with("L[") ? input_size() : integer();
  }

  Size fold(Size (*combine)(const Size&, const Size&)) {
    Size value = disjunction();
    while (combine != nullptr && skip(",")) value = combine(value, disjunction());
    require(skip(")"));
    return value;
  }

  int64_t integer() {
    int64_t value = 0;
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
    const int64_t axis = integer();
    require(skip("]") && axis >= 0 && axis < sizes.size());
    return require(symbols_.find(sizes[axis]));
  }

  std::string_view text_;
  const SourceProgram& source_;
  Symbols& symbols_;
};

}  // namespace

std::optional<Size> parse_guard_code(std::string_view code, const SourceProgram& source,
                                     Symbols& symbols) {
  if (code.size() > kLongestGuard) return std::nullopt;
  try {
    return Parser(code, source, symbols).whole();
  } catch (const CompileError&) {
    return std::nullopt;
  }
}

}  // namespace ingot::frontend

#include "compiler/frontend/input_symbols.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/frontend/frontend.h"
#include "compiler/frontend/sympy.h"

namespace ingot {
namespace frontend {
namespace {

// coefficient * symbol + constant
struct LinearSize {
  std::string symbol;
  int64_t coefficient = 1;
  int64_t constant = 0;

  int64_t at(int64_t value) const { return coefficient * value + constant; }
  int64_t solve_down(int64_t size) const { return floor_div(size - constant, coefficient).value(); }
  int64_t solve_up(int64_t size) const { return solve_down(size + coefficient - 1); }
};

std::optional<LinearSize> as_linear(const SourceSize& source) {
  const auto size = parse_srepr(
      source.expression, [](const std::string& name) { return std::optional(Size(Symbol{name})); });
  if (!size || size->terms().size() != 1) return std::nullopt;
  const SizeTerm& term = size->terms()[0];
  const SizeAtom& atom = *term.factors[0];
  if (term.factors.size() != 1 || atom.kind != SizeAtom::Kind::kSymbol || term.coefficient < 1) {
    return std::nullopt;
  }
  return LinearSize{atom.symbol.name, term.coefficient, size->constant_part()};
}

Range exported_range(const SourceProgram& source, const std::string& symbol) {
  const auto found = source.ranges.find(symbol);
  Range range = found != source.ranges.end() ? found->second : Range{};
  range.min = std::max<int64_t>(range.min, 0);
  if (range.max < range.min) raise(INGOT_BAD_FILE, "size {} has an empty range", symbol);
  return range;
}

void add_symbol(const SourceSize& size, SourceProgram& source) {
  constexpr int64_t kHintWithNoExample = 16;
  const auto linear = as_linear(size);
  if (!linear || source.symbols.contains(linear->symbol)) return;
  const Range range = exported_range(source, linear->symbol);
  const int64_t example = size.example ? linear->solve_down(*size.example) : kHintWithNoExample;
  const int64_t hint = std::clamp(example, range.min, range.max);
  source.symbols[linear->symbol] = {{linear->symbol, range, hint}, size.example ? example : hint};
}

const TensorMeta& input_named(const SourceProgram& source, const std::string& name) {
  std::string names;
  for (size_t i = 0; i < source.inputs.size(); ++i) {
    const Argument& input = source.graph.inputs[i];
    if (source.inputs[i].kind != InputRole::Kind::kUser) continue;
    if (input.kind != Argument::Kind::kTensor) continue;
    if (input.text == name) return source.graph.meta(name);
    names += (names.empty() ? "" : ", ") + input.text;
  }
  raise(INGOT_INVALID_ARGUMENT, "the model has no input named '{}'; its inputs are: {}", name,
        names);
}

void narrow_axis(SourceProgram& source, const std::string& axis, const SourceSize& size,
                 Range wanted, int64_t optimum) {
  if (size.expression.empty()) {
    if (wanted.min == size.example && wanted.max == size.example) return;
    raise(INGOT_INVALID_ARGUMENT,
          "{} was exported with the fixed size {}, not {} to {}; export it with dynamic_shapes",
          axis, size.example.value_or(0), wanted.min, wanted.max);
  }
  const auto linear = as_linear(size);
  if (!linear) return;  // other axes decide it

  Range covered = exported_range(source, linear->symbol);
  // Where PyTorch chose the range, 2 stands for any size: its own input check lets 0 and 1 pass.
  if (covered.min == 2) covered.min = 0;
  Range range = {linear->solve_up(wanted.min),
                 wanted.max == kUnbounded ? kUnbounded : linear->solve_down(wanted.max)};
  if (range.min < covered.min || range.max > covered.max) {
    raise(INGOT_INVALID_ARGUMENT, "{} was exported for sizes {} to {}, which leaves out {} to {}",
          axis, linear->at(covered.min),
          covered.max == kUnbounded ? "any" : std::to_string(linear->at(covered.max)), wanted.min,
          wanted.max);
  }

  InputSymbol& input = source.symbols.at(linear->symbol);
  if (input.is_narrowed) {
    range = {std::max(range.min, input.symbol.range.min),
             std::min(range.max, input.symbol.range.max)};
  }
  if (range.min > range.max) {
    raise(INGOT_INVALID_ARGUMENT,
          "{} can have no size from {} to {}: the model ties it to another size, or to a multiple",
          axis, wanted.min, wanted.max);
  }
  input.symbol.range = range;
  input.symbol.hint = std::clamp(linear->solve_down(optimum), range.min, range.max);
  input.is_narrowed = true;
}

}  // namespace

void find_input_symbols(SourceProgram& source) {
  const SourceGraph& graph = source.graph;
  for (const Argument& input : graph.inputs) {
    if (input.kind == Argument::Kind::kTensor) {
      for (const SourceSize& size : graph.meta(input.text).sizes) add_symbol(size, source);
    } else if (input.kind == Argument::Kind::kSymInt && graph.sizes.contains(input.text)) {
      add_symbol(graph.sizes.at(input.text), source);
    }
  }
}

}  // namespace frontend

void set_input_range(SourceProgram& source, const std::string& input, const Ints& min_shape,
                     const Ints& opt_shape, const Ints& max_shape) {
  const frontend::TensorMeta& meta = frontend::input_named(source, input);
  for (const Ints* shape : {&min_shape, &opt_shape, &max_shape}) {
    if (shape->size() == meta.sizes.size()) continue;
    raise(INGOT_INVALID_ARGUMENT, "input '{}' has {} axes, but its range has {}", input,
          meta.sizes.size(), shape->size());
  }
  const auto before = source.symbols;
  try {
    for (size_t i = 0; i < meta.sizes.size(); ++i) {
      const std::string axis = fmt::format("axis {} of input '{}'", i, input);
      if (min_shape[i] < 0 || min_shape[i] > opt_shape[i] || opt_shape[i] > max_shape[i]) {
        raise(INGOT_INVALID_ARGUMENT, "{} needs 0 <= min <= opt <= max, but has {}, {} and {}",
              axis, min_shape[i], opt_shape[i], max_shape[i]);
      }
      frontend::narrow_axis(source, axis, meta.sizes[i], {min_shape[i], max_shape[i]},
                            opt_shape[i]);
    }
  } catch (const CompileError&) {
    source.symbols = before;
    throw;
  }
}

}  // namespace ingot

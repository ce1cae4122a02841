#include "compiler/frontend/symbols.h"

#include <algorithm>

#include "compiler/frontend/sympy.h"

namespace ingot::frontend {
namespace {

constexpr int64_t kTypicalDataSize = 16;

}  // namespace

Symbols::Symbols(const SourceProgram& source) : source_(&source) {
  for (const auto& [name, input] : source.symbols) {
    const Range range = input.symbol.range;
    meanings_[name] = range.min == range.max ? Size(range.min) : Size(input.symbol);
  }
}

std::optional<Size> Symbols::find(const SourceSize& recorded) {
  if (recorded.expression.empty()) return recorded.example;
  if (const auto found = parsed_.find(recorded.expression); found != parsed_.end()) {
    return found->second;
  }
  auto size = parse_srepr(recorded.expression, [&](const std::string& name) {
    const auto found = meanings_.find(name);
    return found != meanings_.end() ? std::optional(found->second) : std::nullopt;
  });
  if (size) parsed_[recorded.expression] = *size;
  return size;
}

void Symbols::bind_if_new(const SourceSize& recorded, const Size& size) {
  const std::string name = lone_symbol(recorded.expression);
  if (!name.empty()) meanings_.try_emplace(name, size);
}

Size Symbols::define(Range range, int64_t hint) {
  const std::string name = "data" + std::to_string(defined_count_++);
  return Size(Symbol{name, range, std::max(range.min, std::min(hint, range.max))});
}

Size Symbols::define_for(const SourceSize& recorded, Range range) {
  const auto found = source_->ranges.find(lone_symbol(recorded.expression));
  if (found != source_->ranges.end()) {
    range = {std::max(range.min, found->second.min), std::min(range.max, found->second.max)};
  }
  return define(range, recorded.example.value_or(kTypicalDataSize));
}

bool Symbols::depends_on_data(const Size& size) const {
  bool depends = false;
  size.for_each_symbol(
      [&](const Symbol& symbol) { depends = depends || !source_->symbols.contains(symbol.name); });
  return depends;
}

int64_t Symbols::example(const Size& size) const {
  const auto example_of = [&](const Symbol& symbol) {
    const auto found = source_->symbols.find(symbol.name);
    // PyTorch, too, reasons as if a size that depends on data were at least 2.
    return Size(found != source_->symbols.end() ? found->second.example
                                                : std::max<int64_t>(symbol.hint, 2));
  };
  return size.substitute(example_of).value();
}

int64_t Symbols::example(const SourceSize& recorded) {
  if (recorded.example) return *recorded.example;
  const auto size = parse_srepr(recorded.expression, [&](const std::string& name) {
    const auto found = source_->symbols.find(name);
    return std::optional<Size>(found != source_->symbols.end() ? found->second.example
                                                               : kTypicalDataSize);
  });
  return size ? size->value() : kTypicalDataSize;
}

}  // namespace ingot::frontend

#include "compiler/plan/size_table.h"

#include <algorithm>

#include "compiler/error.h"

namespace ingot {
namespace {

using format::SizeFn;

SizeFn function_of(SizeAtom::Kind kind) {
  switch (kind) {
    case SizeAtom::Kind::kFloorDiv: return SizeFn::kFloorDiv;
    case SizeAtom::Kind::kMod: return SizeFn::kMod;
    case SizeAtom::Kind::kMin: return SizeFn::kMin;
    default: return SizeFn::kMax;
  }
}

}  // namespace

SizeId SizeTable::append(const Entry& entry) {
  entries_.push_back(entry);
  return static_cast<SizeId>(entries_.size() - 1);
}

SizeId SizeTable::declare(const Symbol& symbol, uint32_t stage) {
  const auto index = static_cast<SizeId>(symbols_.size());
  symbols_.push_back(symbol);
  return atoms_[symbol.name] =
             append({.form = Form::kSymbol, .left = index, .hint = symbol.hint, .stage = stage});
}

SizeId SizeTable::constant(int64_t value) {
  const auto found = constants_.find(value);
  return found != constants_.end() ? found->second : constants_[value] = append({.hint = value});
}

SizeId SizeTable::apply(SizeFn fn, SizeId left, SizeId right) {
  const bool commutes = fn != SizeFn::kFloorDiv && fn != SizeFn::kMod;
  if (commutes && std::pair(is_constant(left), left) > std::pair(is_constant(right), right)) {
    std::swap(left, right);
  }
  const Entry a = entries_[left];
  const Entry b = entries_[right];
  int64_t hint = 0;
  const bool fits = format::apply(fn, a.hint, b.hint, hint);
  if (is_constant(left) && is_constant(right)) {
    if (!fits) refuse("the model is too large: a size overflows 64 bits");
    return constant(hint);
  }
  const bool has_identity = fn == SizeFn::kAdd || fn == SizeFn::kMultiply;
  if (has_identity && is_constant(right) && b.hint == (fn == SizeFn::kAdd ? 0 : 1)) return left;
  if ((fn == SizeFn::kMin || fn == SizeFn::kMax) && left == right) return left;

  const auto [entry, is_new] = functions_.try_emplace({fn, left, right});
  if (is_new) {
    entry->second = append(
        {Form::kFunction, fn, left, right, fits ? hint : kUnbounded, std::max(a.stage, b.stage)});
  }
  return entry->second;
}

SizeId SizeTable::add(const SizeAtom& atom) {
  if (const auto found = atoms_.find(atom.symbol.name); found != atoms_.end()) return found->second;
  if (atom.kind == SizeAtom::Kind::kSymbol) return declare(atom.symbol, kNever);
  const SizeId left = add(atom.left);
  const SizeId id = apply(function_of(atom.kind), left, add(atom.right));
  return atoms_[atom.symbol.name] = id;
}

SizeId SizeTable::add(const Size& size) {
  if (size.is_constant()) return constant(size.constant_part());
  // Constants are taken last, so that sizes that differ only in them share the rest.
  SizeId sum = constant(0);
  for (const SizeTerm& term : size.terms()) {
    SizeId product = constant(1);
    for (const auto& factor : term.factors)
      product = apply(SizeFn::kMultiply, product, add(*factor));
    sum = apply(SizeFn::kAdd, sum, apply(SizeFn::kMultiply, product, constant(term.coefficient)));
  }
  return apply(SizeFn::kAdd, sum, constant(size.constant_part()));
}

std::vector<SizeId> SizeTable::add(const std::vector<Size>& sizes) {
  std::vector<SizeId> ids;
  ids.reserve(sizes.size());
  for (const Size& size : sizes) ids.push_back(add(size));
  return ids;
}

}  // namespace ingot

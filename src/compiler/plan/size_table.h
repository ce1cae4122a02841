// Flattens symbolic sizes into one list of operations, in which nothing is computed twice.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "compiler/ir/size.h"
#include "format/size_fn.h"
#include "runtime/plan_view.h"

namespace ingot {

class SizeTable {
 public:
  // The stage of a symbol that was used without being declared, and of all that depends on it.
  static constexpr uint32_t kNever = std::numeric_limits<uint32_t>::max();

  enum class Form : uint8_t { kConstant, kSymbol, kFunction };
  struct Entry {
    Form form = Form::kConstant;
    format::SizeFn fn = format::SizeFn::kAdd;
    SizeId left = 0;  // for a symbol, its index among `symbols()`
    SizeId right = 0;
    int64_t hint = 0;
    uint32_t stage = 0;  // the latest of its symbols'
  };

  SizeId declare(const Symbol& symbol, uint32_t stage);
  SizeId constant(int64_t value);
  SizeId apply(format::SizeFn fn, SizeId left, SizeId right);
  SizeId add(const Size& size);
  std::vector<SizeId> add(const std::vector<Size>& sizes);

  const Entry& operator[](SizeId id) const { return entries_[id]; }
  bool is_constant(SizeId id) const { return entries_[id].form == Form::kConstant; }
  const std::vector<Entry>& entries() const { return entries_; }  // each after its operands
  const std::vector<Symbol>& symbols() const { return symbols_; }

 private:
  SizeId append(const Entry& entry);
  SizeId add(const SizeAtom& atom);

  std::vector<Entry> entries_;
  std::vector<Symbol> symbols_;
  std::unordered_map<int64_t, SizeId> constants_;
  std::unordered_map<std::string, SizeId> atoms_;  // by their text
  std::map<std::tuple<format::SizeFn, SizeId, SizeId>, SizeId> functions_;
};

}  // namespace ingot

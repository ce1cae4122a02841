// Polynomial arithmetic behind Size, for its implementation alone.
#pragma once

#include <vector>

#include "compiler/ir/size.h"

namespace ingot {

using AtomPtr = std::shared_ptr<const SizeAtom>;

// Terms from the highest monomial down, the constant being the one with no factors.
using Polynomial = std::vector<SizeTerm>;

struct SizeAlgebra {
  static Polynomial expand(const Size& size);
  static Size collect(Polynomial terms);  // in any order, and like terms may repeat
  static Size of(AtomPtr atom) { return collect({{1, {std::move(atom)}}}); }
  // The atom itself, with no attempt to simplify.
  static Size atom(SizeAtom::Kind kind, const Size& left, const Size& right);
};

int64_t fold_atom(SizeAtom::Kind kind, int64_t left, int64_t right);
Range range_of_atom(SizeAtom::Kind kind, const Size& left, const Size& right);

}  // namespace ingot

// Lays buffers out in one block of memory, reusing the space of those that are no longer live.
//
// The typical sizes decide which buffer lies above which. Each then starts where the highest of
// those beneath it ends, which is right for any sizes and shrinks with them.
#pragma once

#include <span>
#include <vector>

#include "compiler/plan/lifetimes.h"
#include "compiler/plan/size_table.h"

namespace ingot {

struct ArenaLayout {
  std::vector<SizeId> starts;  // in bytes, for each lifetime
  SizeId bytes = 0;
};

ArenaLayout lay_out_arena(std::span<const Lifetime> lifetimes, SizeTable& sizes);

}  // namespace ingot

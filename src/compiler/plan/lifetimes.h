#pragma once

#include <span>
#include <vector>

#include "compiler/plan/plan.h"

namespace ingot {

// The steps during which a buffer's memory is its own, both ends included.
struct Lifetime {
  const Buffer* buffer = nullptr;
  int first = 0;
  int last = 0;
};

// Of the arena buffers, in the order of their first use. Large ones get less than `reuse_distance`.
std::vector<Lifetime> find_lifetimes(std::span<const Step> steps, int reuse_distance);

}  // namespace ingot

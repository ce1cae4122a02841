// What every attention kernel is told. Operands are indexed as (batch, head, position, column).
#pragma once

#include "plain/access.cuh"

struct AttentionSizes {
  Index batches, heads, heads_per_group, queries, keys, depth, value_depth;
};

struct NoMask {
  using Value = void;
};

// The two products of attention for one query, which read keys and values where they lie.
#pragma once

#include "backends/cpu/run/tile.h"

namespace ingot::cpu {

inline constexpr int kChunkKeys = 64;
// The lengths of keys and of values are multiples of it.
inline constexpr int kOneQueryColumns = 16;

// Up to kChunkKeys contiguous rows of a float type, and the heads that share them.
struct KeyChunk {
  Tile rows;
  int64_t count = 0;
  int64_t columns = 0;
  int64_t heads = 0;
};

struct OneQueryRoutines {
  // Multiplies queries [heads, columns] into scores [heads, kChunkKeys], and prefetches `values`.
  void (*score)(const KeyChunk& keys, const KeyChunk& values, const float* queries,
                float* scores) = nullptr;
  // Adds up rows by weights [heads, kChunkKeys] into sums [heads, columns]. With one head there may
  // be any number of rows.
  void (*blend)(const KeyChunk& values, const float* weights, float* sums) = nullptr;
};

INGOT_DECLARE_PER_ISA(extern const OneQueryRoutines kOneQueryRoutines)

}  // namespace ingot::cpu

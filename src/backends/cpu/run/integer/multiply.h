// The products of bytes, for run_strips. A word of the left factor is four unsigned bytes, a word
// of a panel is four signed ones, and the sums are exact int32.
#pragma once

#include "backends/cpu/run/fast/multiply.h"

namespace ingot::cpu {

inline constexpr int kWordBytes = 4;

// Without VNNI, x86 adds the products of each half of a word in 16 bits. Weights allow a "short
// run" of n words if those halves of n words, from a segment's start on, can be added up like that
// for any left factor. Longer runs are quicker, and zero suits any weights.
inline constexpr int kLongestShortRun = 4;

struct ByteMultiplier {
  Multiplier multiplier;
  // It takes this from each byte of the left factor, as a processor that only has signed products
  // must. The caller makes up for that.
  int left_offset = 0;
};

// All that one instruction set can choose have the same layout of panels, whatever `short_run` is.
INGOT_DECLARE_PER_ISA(const ByteMultiplier& choose_byte_multiplier(Isa isa, int short_run))

// Tries the runs that start at every `step`-th row of a panel.
INGOT_DECLARE_PER_ISA(bool allows_short_runs(const int8_t* panel, int64_t depth, int64_t width,
                                             int run, int step))

}  // namespace ingot::cpu

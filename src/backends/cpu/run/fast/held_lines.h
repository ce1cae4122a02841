#pragma once

#include <algorithm>
#include <utility>

#include "backends/cpu/run/fast/depthwise.h"
#include "backends/cpu/run/kernel.h"

namespace ingot::cpu {

// Starts a thread's scratch, and is followed by a ring of the lines that it has made for a
// depthwise window. They outlive a task, since the next one needs some of them.
class alignas(kBufferAlignment) HeldLines {
 public:
  // Reserves room for so many floats after each thread's, which then holds no line.
  static Status reserve(const KernelCall& call, int64_t floats, size_t shared_bytes = 0) {
    INGOT_TRY(call.scratch.reserve(sizeof(HeldLines) + floats * sizeof(float), shared_bytes));
    for (int thread = 0; thread < call.pool.thread_count(); ++thread) {
      std::fill_n(call.scratch.of_thread<HeldLines>(thread)->numbers_, kMaxDepthwiseLines, -1);
    }
    return {};
  }

  float* floats() { return reinterpret_cast<float*>(this + 1); }

  // Whether the slot held another line than this, which the caller must then make.
  bool claim(int64_t slot, int64_t number) {
    return std::exchange(numbers_[slot], number) != number;
  }

 private:
  int64_t numbers_[kMaxDepthwiseLines];
};

}  // namespace ingot::cpu

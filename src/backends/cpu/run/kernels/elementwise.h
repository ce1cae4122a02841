#pragma once

#include "backends/cpu/run/isa.h"
#include "backends/cpu/run/thread_pool.h"
#include "base/tensor_view.h"

namespace ingot::cpu {

// The shapes are the same, and the dtypes as copy_tile needs them.
void copy_tensor(const TensorView& from, const TensorView& to, ThreadPool& pool, Isa isa);

}  // namespace ingot::cpu

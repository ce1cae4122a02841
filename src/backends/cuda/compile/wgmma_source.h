#pragma once

#include <string>
#include <string_view>

#include "base/dtype.h"

namespace ingot::cuda {

// One warpgroup instruction: 64 rows by `columns`, over 32 bytes of depth.
struct WgmmaShape {
  DType dtype = DType::kFloat16;  // a's. float32 stands for TF32, and 8 bits mean a b of int8
  int columns = 64;
  bool a_in_registers = false;
  bool b_is_transposed = false;  // its columns are contiguous, not its depth; half types only
};

// `static __device__ void name(float (&sums)[columns / 2], A a, unsigned long long b, bool add)`,
// where A is a descriptor like b, or `const unsigned (&)[4]`. Integers have `int` sums. It is
// generated because the instruction names every accumulator.
std::string wgmma_function(std::string_view name, const WgmmaShape& shape);

}  // namespace ingot::cuda

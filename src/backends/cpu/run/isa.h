// Instruction sets. Sources in a `simd` folder are compiled for each, and chosen at load.
#pragma once

#include <cstdint>

#include "base/status.h"

namespace ingot::cpu {

// Each includes those before it. The portable set has 128-bit vectors: SSE4.2 or NEON. The last two
// share AVX-512's code, and let it call functions that have a target attribute.
enum class Isa : uint8_t { kPortable, kAvx2, kAvx512, kAvx512Bf16, kAmx };

const char* name_of(Isa isa);

// The best that this processor and system offer, capped by the variable INGOT_CPU_ISA.
Status choose_isa(Isa& isa);

}  // namespace ingot::cpu

// Within ingot::cpu: declares what a `simd` source defines, and picks among the definitions.
#if defined(__x86_64__)
#define INGOT_DECLARE_PER_ISA(...) \
  namespace portable {             \
  __VA_ARGS__;                     \
  }                                \
  namespace avx2 {                 \
  __VA_ARGS__;                     \
  }                                \
  namespace avx512 {               \
  __VA_ARGS__;                     \
  }
#define INGOT_FOR_ISA(isa, name) \
  ((isa) >= Isa::kAvx512 ? avx512::name : (isa) == Isa::kAvx2 ? avx2::name : portable::name)
#else
#define INGOT_DECLARE_PER_ISA(...) \
  namespace portable {             \
  __VA_ARGS__;                     \
  }
#define INGOT_FOR_ISA(isa, name) (static_cast<void>(isa), portable::name)
#endif

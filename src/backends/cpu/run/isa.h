// Instruction sets. Sources in a `simd` folder are compiled for each, and chosen at load.
#pragma once

#include <cstdint>

#include "base/status.h"

namespace ingot::cpu {

// Each includes those of its architecture before it, except that no other implies kAvxVnni. Only
// the portable set (SSE4.2 or NEON), kAvx2 and kAvx512 have code of their own. The others share
// that of the last of these before them, and let it use a few more instructions.
enum class Isa : uint8_t {
  kPortable,
  kNeonDot,
  kAvx2,
  kAvxVnni,
  kAvx512,
  kAvx512Vnni,
  kAvx512Bf16,
  kAmx
};

const char* name_of(Isa isa);

// The best that this processor and system offer, capped by the variable INGOT_CPU_ISA.
Status choose_isa(Isa& isa);

}  // namespace ingot::cpu

// Which of the namespaces this build holds. The option INGOT_ONLY_ISA leaves just one.
#if defined(__x86_64__) && !defined(INGOT_ONLY_PORTABLE) && !defined(INGOT_ONLY_AVX512)
#define INGOT_HAS_AVX2 1
#else
#define INGOT_HAS_AVX2 0
#endif
#if defined(__x86_64__) && !defined(INGOT_ONLY_PORTABLE) && !defined(INGOT_ONLY_AVX2)
#define INGOT_HAS_AVX512 1
#else
#define INGOT_HAS_AVX512 0
#endif

// Within ingot::cpu: declares what a `simd` source defines, and picks among the definitions.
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
#if INGOT_HAS_AVX2 && INGOT_HAS_AVX512
#define INGOT_FOR_ISA(isa, name) \
  ((isa) >= Isa::kAvx512 ? avx512::name : (isa) >= Isa::kAvx2 ? avx2::name : portable::name)
#elif INGOT_HAS_AVX512
#define INGOT_FOR_ISA(isa, name) (static_cast<void>(isa), avx512::name)
#elif INGOT_HAS_AVX2
#define INGOT_FOR_ISA(isa, name) (static_cast<void>(isa), avx2::name)
#else
#define INGOT_FOR_ISA(isa, name) (static_cast<void>(isa), portable::name)
#endif

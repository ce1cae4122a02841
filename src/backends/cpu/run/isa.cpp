#include "backends/cpu/run/isa.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__x86_64__) && defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace ingot::cpu {
namespace {

constexpr const char* kNames[] = {"portable", "avx2", "avx512", "avx512bf16", "amx"};

#if defined(__x86_64__)

struct CpuidLeaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  CpuidLeaf(unsigned leaf, unsigned subleaf) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

bool has_all(unsigned bits, unsigned wanted) {
  return (bits & wanted) == wanted;
}

// The registers that the system saves when it switches threads.
unsigned saved_state() {
  unsigned low = 0;
  unsigned high = 0;
  asm("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

// Linux lets a process use the tile registers only once it has asked.
bool request_tiles() {
#if defined(__linux__)
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

Isa detect_beyond_portable(const CpuidLeaf& basic) {
  constexpr unsigned kAvxState = 0x6;
  constexpr unsigned kAvx512State = 0xe0;
  constexpr unsigned kTileState = 0x60000;
  constexpr unsigned kBf16 = 1U << 5;
  constexpr unsigned kAmxTileAndBf16 = 1U << 24 | 1U << 22;

  if (!has_all(basic.ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return Isa::kPortable;
  const unsigned state = saved_state();
  const CpuidLeaf extended(7, 0);
  if (!has_all(state, kAvxState) || !has_all(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2)) {
    return Isa::kPortable;
  }
  if (!has_all(state, kAvx512State) ||
      !has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)) {
    return Isa::kAvx2;
  }
  if (extended.eax < 1 || !has_all(CpuidLeaf(7, 1).eax, kBf16)) return Isa::kAvx512;
  const bool has_tiles = has_all(state, kTileState) && has_all(extended.edx, kAmxTileAndBf16);
  return has_tiles ? Isa::kAmx : Isa::kAvx512Bf16;
}

Status detect(Isa cap, Isa& isa) {
  // A virtual machine traps CPUID, which makes it slow.
  static const CpuidLeaf kBasic(1, 0);
  static const Isa kBest = detect_beyond_portable(kBasic);
  if (!has_all(kBasic.ecx, bit_SSE4_2)) {
    return fail(INGOT_DEVICE_ERROR, "this processor lacks SSE4.2, which Ingot needs on x86-64");
  }
  isa = std::min(kBest, cap);
  if (isa == Isa::kAmx && !request_tiles()) isa = Isa::kAvx512Bf16;
  return {};
}

#else

Status detect(Isa /*cap*/, Isa& isa) {
  isa = Isa::kPortable;
  return {};
}

#endif

}  // namespace

const char* name_of(Isa isa) {
  return kNames[static_cast<int>(isa)];
}

Status choose_isa(Isa& isa) {
  const char* cap = std::getenv("INGOT_CPU_ISA");
  if (cap == nullptr || *cap == '\0') return detect(Isa::kAmx, isa);
  for (int level = 0; level <= static_cast<int>(Isa::kAmx); ++level) {
    if (std::strcmp(cap, kNames[level]) == 0) return detect(static_cast<Isa>(level), isa);
  }
  return fail(INGOT_INVALID_ARGUMENT,
              "INGOT_CPU_ISA should be portable, avx2, avx512, avx512bf16 or amx, but is '%s'",
              cap);
}

}  // namespace ingot::cpu

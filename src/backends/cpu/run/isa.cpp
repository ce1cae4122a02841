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
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace ingot::cpu {
namespace {

constexpr const char* kNames[] = {"portable", "neondot",    "avx2",       "avxvnni",
                                  "avx512",   "avx512vnni", "avx512bf16", "amx"};

#if defined(__x86_64__)

#if defined(INGOT_ONLY_AVX512)
constexpr Isa kLeastBuilt = Isa::kAvx512;
#elif defined(INGOT_ONLY_AVX2)
constexpr Isa kLeastBuilt = Isa::kAvx2;
#else
constexpr Isa kLeastBuilt = Isa::kPortable;
#endif
constexpr auto kLastOfAvx2 = static_cast<Isa>(static_cast<int>(Isa::kAvx512) - 1);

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

bool has_avx_vnni() {
  constexpr unsigned kAvxVnni = 1U << 4;
  static const bool kHasIt = CpuidLeaf(7, 0).eax >= 1 && has_all(CpuidLeaf(7, 1).eax, kAvxVnni);
  return kHasIt;
}

Isa detect_beyond_portable(const CpuidLeaf& basic) {
  constexpr unsigned kAvxState = 0x6;
  constexpr unsigned kAvx512State = 0xe0;
  constexpr unsigned kTileState = 0x60000;
  constexpr unsigned kBf16 = 1U << 5;
  constexpr unsigned kAmxInt8TileAndBf16 = 1U << 25 | 1U << 24 | 1U << 22;

  if (!has_all(basic.ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return Isa::kPortable;
  const unsigned state = saved_state();
  const CpuidLeaf extended(7, 0);
  if (!has_all(state, kAvxState) || !has_all(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2)) {
    return Isa::kPortable;
  }
  if (!has_all(state, kAvx512State) ||
      !has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)) {
    return Isa::kAvxVnni;  // for `detect` to confirm
  }
  if (!has_all(extended.ecx, bit_AVX512VNNI)) return Isa::kAvx512;
  if (extended.eax < 1 || !has_all(CpuidLeaf(7, 1).eax, kBf16)) return Isa::kAvx512Vnni;
  const bool has_tiles = has_all(state, kTileState) && has_all(extended.edx, kAmxInt8TileAndBf16);
  return has_tiles ? Isa::kAmx : Isa::kAvx512Bf16;
}

Status detect(Isa cap, Isa& isa) {
  // A virtual machine traps CPUID, which makes it slow.
  static const CpuidLeaf kBasic(1, 0);
  static const Isa kBest = detect_beyond_portable(kBasic);
  if (!has_all(kBasic.ecx, bit_SSE4_2)) {
    return fail(INGOT_DEVICE_ERROR, "this processor lacks SSE4.2, which Ingot needs on x86-64");
  }
  constexpr Isa kMostBuilt = INGOT_HAS_AVX512 ? Isa::kAmx
                             : INGOT_HAS_AVX2 ? kLastOfAvx2
                                              : Isa::kPortable;
  isa = cap == Isa::kNeonDot ? Isa::kPortable : std::min({kBest, cap, kMostBuilt});
  if (isa == Isa::kAvxVnni && !has_avx_vnni()) isa = Isa::kAvx2;
  if (isa < kLeastBuilt) {
    return fail(INGOT_DEVICE_ERROR,
                "this build of Ingot has code for %s only, and the processor or the variable "
                "INGOT_CPU_ISA allows only %s",
                name_of(kLeastBuilt), name_of(isa));
  }
  if (isa == Isa::kAmx && !request_tiles()) isa = Isa::kAvx512Bf16;
  return {};
}

#else

bool has_dot_product() {
#if defined(__ARM_FEATURE_DOTPROD) && defined(__aarch64__)
  return true;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

Status detect(Isa cap, Isa& isa) {
  isa = cap >= Isa::kNeonDot && has_dot_product() ? Isa::kNeonDot : Isa::kPortable;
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
  return fail(
      INGOT_INVALID_ARGUMENT,
      "INGOT_CPU_ISA should be portable, neondot, avx2, avxvnni, avx512, avx512vnni, avx512bf16 or "
      "amx, but is '%s'",
      cap);
}

}  // namespace ingot::cpu

#include "backends/cpu/run/fast/attention.h"

#include "backends/cpu/run/fast/simd/finish.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

void scale(float* row, int64_t count, float factor) {
  for (int64_t index = 0; index < count; index += kLanes) {
    store(load(row + index) * splat(factor), row + index);
  }
}

void add(float* scores, const float* mask, int64_t count) {
  for (int64_t index = 0; index < count; index += kLanes) {
    store(load(scores + index) + load_up_to(mask + index, count - index), scores + index);
  }
}

void hide(float* scores, const uint8_t* keep, int64_t count) {
  constexpr hn::Rebind<uint8_t, FloatTag> kBytes;
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) {
    const Ints32 flags = hn::PromoteTo(kInts32, hn::LoadU(kBytes, keep + index));
    const auto is_hidden = hn::RebindMask(kFloats, hn::Eq(flags, hn::Zero(kInts32)));
    store(load(scores + index) + hn::IfThenElseZero(is_hidden, splat(-kInfinity)), scores + index);
  }
  for (; index < count; ++index) scores[index] -= keep[index] != 0 ? 0 : kInfinity;
}

// It may overlook a NaN, which reaches the total through its own exponential.
float largest(const float* scores, int64_t count) {
  Floats even = splat(-kInfinity);
  Floats odd = even;
  int64_t index = 0;
  for (; index + kLanes < count; index += 2 * kLanes) {
    even = hn::Max(load(scores + index), even);
    odd = hn::Max(load(scores + index + kLanes), odd);
  }
  if (index < count) even = hn::Max(load(scores + index), even);
  return max_of_lanes(hn::Max(even, odd));
}

float weigh(float* scores, int64_t visible, int64_t count, RunningSoftmax& softmax) {
  for (int64_t index = visible - visible % kLanes; index < count; index += kLanes) {
    const auto is_visible = hn::FirstN(kFloats, HWY_MAX(visible - index, 0));
    store(hn::IfThenElse(is_visible, load(scores + index), splat(-kInfinity)), scores + index);
  }
  const float found = largest(scores, count);
  const float max = HWY_MAX(softmax.max, found);
  // While every key is hidden, subtracting the maximum would give NaN.
  const Floats shift = splat(max == -kInfinity ? 0 : max);
  const float shrink = hn::GetLane(exp_bounded(splat(softmax.max) - shift));
  Floats total = splat(0);
  for (int64_t index = 0; index < count; index += kLanes) {
    const Floats weights = exp_bounded(load(scores + index) - shift);
    store(weights, scores + index);
    total += weights;
  }
  softmax = {max, softmax.total * shrink + sum_of_lanes(total)};
  return shrink;
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

void narrow(float* row, int64_t count) {
  for (int64_t index = 0; index < count; index += kLanes) {
    __m256 words;
    asm("vcvtneps2bf16 %1, %0" : "=v"(words) : "v"(load(row + index).raw));
    _mm256_storeu_ps(row + index / 2, words);
  }
}

void pair_up(const uint16_t* even, const uint16_t* odd, int64_t count, float* words) {
  constexpr hn::Rebind<uint16_t, FloatTag> kHalves;
  for (int64_t index = 0; index < count; index += kLanes) {
    const auto inside = hn::FirstN(kHalves, HWY_MIN(count - index, kLanes));
    const auto widen = [&](const uint16_t* row) {
      return hn::PromoteTo(kInts32, hn::MaskedLoad(inside, kHalves, row + index));
    };
    const Ints32 high = odd != nullptr ? hn::ShiftLeft<16>(widen(odd)) : hn::Zero(kInts32);
    store(hn::BitCast(kFloats, hn::Or(widen(even), high)), words + index);
  }
}

#else

constexpr std::nullptr_t narrow = nullptr;
constexpr std::nullptr_t pair_up = nullptr;

#endif

}  // namespace

const AttentionRoutines kAttentionRoutines = {scale, add, hide, weigh, narrow, pair_up};

}  // namespace ingot::cpu::INGOT_ISA

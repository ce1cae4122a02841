#include "backends/cpu/run/fast/attention.h"

#include "backends/cpu/run/fast/simd/bfloat16.h"
#include "backends/cpu/run/fast/simd/finish.h"
#include "backends/cpu/run/simd/halves.h"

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
    store(hn::IfThenElse(is_hidden, splat(-kInfinity), load(scores + index)), scores + index);
  }
  for (; index < count; ++index) scores[index] = keep[index] != 0 ? scores[index] : -kInfinity;
}

// It may overlook a NaN, which reaches the total through its own exponential.
HWY_INLINE float largest(const float* scores, int64_t count) {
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

// Hides the scores from `visible` on, and gives the softmax's new maximum.
HWY_INLINE float raise_max(float* scores, int64_t visible, int64_t count, float max) {
  for (int64_t index = visible - visible % kLanes; index < count; index += kLanes) {
    const auto is_visible = hn::FirstN(kFloats, HWY_MAX(visible - index, 0));
    store(hn::IfThenElse(is_visible, load(scores + index), splat(-kInfinity)), scores + index);
  }
  const float found = largest(scores, count);
  return HWY_MAX(max, found);
}

// `exponential` takes a score less the maximum. `weigh_row` takes a row of scores and that maximum,
// and gives the total of its weights. Every maximum is found first, so that no row waits for its
// own.
template <typename Exponential, typename WeighRow>
HWY_INLINE void weigh_rows(const ScoreRows& shared, int64_t count, const Exponential& exponential,
                           const WeighRow& weigh_row) {
  const ScoreRows all = shared;  // a copy, which no store can be suspected of changing
  float maxima[kAmxTileRows];
  for (int64_t row = 0; row < all.rows; ++row) {
    maxima[row] =
        raise_max(all.scores + row * all.pitch, all.visible[row], count, all.softmaxes[row].max);
  }
  for (int64_t row = 0; row < all.rows; ++row) {
    RunningSoftmax& softmax = all.softmaxes[row];
    // While every key is hidden, subtracting the maximum would give NaN.
    const Floats shift = splat(maxima[row] == -kInfinity ? 0 : maxima[row]);
    const float shrink = hn::GetLane(exponential(splat(softmax.max) - shift));
    const Floats total = weigh_row(all.scores + row * all.pitch, shift);
    softmax = {maxima[row], softmax.total * shrink + sum_of_lanes(total)};
    scale(all.sums + row * all.sum_pitch, all.sum_pitch, shrink);
  }
}

HWY_FLATTEN void weigh(const ScoreRows& rows) {
  const int64_t count = rows.count;
  weigh_rows(rows, count, exp_bounded, [&](float* scores, Floats shift) {
    Floats total = splat(0);
    for (int64_t index = 0; index < count; index += kLanes) {
      const Floats weights = exp_bounded(load(scores + index) - shift);
      store(weights, scores + index);
      total += weights;
    }
    return total;
  });
}

#if INGOT_HAS_PAIRS

HWY_FLATTEN void weigh_in_pairs(const ScoreRows& rows, float scale) {
  const int64_t count = (rows.count + 2 * kLineFloats - 1) & -(2 * kLineFloats);
  const Floats factor = splat(scale * kLog2OfE);
  const auto exponential = [&](Floats score) { return rough_exp2(score * factor); };
  weigh_rows(rows, count, exponential, [&](float* scores, Floats shift) {
    Floats total = splat(0);
    for (int64_t index = 0; index < count; index += 2 * kLanes) {
      const Floats first = exponential(load(scores + index) - shift);
      const Floats second = exponential(load(scores + index + kLanes) - shift);
      store(to_pairs(first, second), scores + index / 2);
      total += first + second;
    }
    return total;
  });
}

void pair_up(const Tile& values, int64_t rows, int64_t columns, float* words, int64_t pitch) {
  const hn::RebindToUnsigned<FloatTag> bits;
  const int64_t stride = values.row_stride;
  const auto* from = static_cast<const uint16_t*>(values.data);
  const auto widened = [&](int64_t row, int64_t column) {
    const int64_t count = row < rows ? HWY_MIN(HWY_MAX(columns - column, 0), kLanes) : 0;
    return hn::BitCast(bits, read_first<BFloat16Format>(from + row * stride + column, count));
  };
  for (int64_t row = 0; row < rows; row += 2, words += pitch) {
    for (int64_t column = 0; column < pitch; column += kLanes) {
      const auto pairs = hn::Or(hn::ShiftRight<16>(widened(row, column)), widened(row + 1, column));
      store(hn::BitCast(kFloats, pairs), words + column);
    }
  }
}

#else

constexpr std::nullptr_t weigh_in_pairs = nullptr;
constexpr std::nullptr_t pair_up = nullptr;

#endif

}  // namespace

const AttentionRoutines kAttentionRoutines = {scale, add, hide, weigh, weigh_in_pairs, pair_up};

}  // namespace ingot::cpu::INGOT_ISA

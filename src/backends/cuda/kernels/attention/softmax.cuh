// Masking and the running softmax, on scores as the tensor cores leave them.
//
// A warp holds 16 queries. A thread has two of them, eight apart, and shares each with the three
// others of its quad. Its columns come in runs of kRun neighbouring keys, which the quad's threads
// take in turn.
#pragma once

#include "attention/sizes.cuh"
#include "plain/reducers.cuh"
#include "warp_mma.cuh"

template <int kRun>
INGOT_DEVICE int key_offset(int column) {
  return column / kRun * 4 * kRun + column % kRun + threadIdx.x % 4 * kRun;
}

template <typename Mask>
constexpr bool kIsAdditive = kIsSame<typename Mask::Value, float>;

// A thread's part of the mask, which is loaded ahead of its use.
template <int kColumns, int kRun, typename Mask>
struct MaskTile {
  typename Mask::Stored held[2][kColumns / Mask::kWidth];

  INGOT_DEVICE MaskTile(Mask mask, const AttentionSizes& sizes, Index batch, Index head,
                        Index query, Index first_key) {
#pragma unroll
    for (int i = 0; i < 2 * kColumns; i += Mask::kWidth) {
      const int half = i / kColumns, column = i % kColumns;
      held[half][column / Mask::kWidth] =
          mask.load(batch, head, at_most(query + 8 * half, sizes.queries - 1),
                    at_most(first_key + key_offset<kRun>(column), sizes.keys - Mask::kWidth));
    }
  }

  // An additive mask leaves the scores scaled.
  INGOT_DEVICE void apply(float (&scores)[2 * kColumns], float scale) const {
#pragma unroll
    for (int i = 0; i < 2 * kColumns; ++i) {
      const int half = i / kColumns, column = i % kColumns;
      const auto entry = held[half][column / Mask::kWidth][column % Mask::kWidth];
      float& score = scores[accumulator_index(half, column)];
      score = kIsAdditive<Mask> ? fmaf(score, scale, entry) : entry ? score : -infinity();
    }
  }
};

template <int kColumns, int kRun>
struct MaskTile<kColumns, kRun, NoMask> {
  INGOT_DEVICE MaskTile(NoMask, const AttentionSizes&, Index, Index, Index, Index) {}
  INGOT_DEVICE void apply(float (&)[2 * kColumns], float) const {}
};

template <int kColumns, int kRun, typename First, typename End>
struct MaskTile<kColumns, kRun, KeyRanges<First, End>> {
  KeyRange ranges[2];
  Index first_key;

  INGOT_DEVICE MaskTile(KeyRanges<First, End> mask, const AttentionSizes& sizes, Index batch, Index,
                        Index query, Index first_key)
      : ranges{mask.of(batch, at_most(query, sizes.queries - 1)),
               mask.of(batch, at_most(query + 8, sizes.queries - 1))},
        first_key(first_key) {}

  INGOT_DEVICE void apply(float (&scores)[2 * kColumns], float) const {
#pragma unroll
    for (int i = 0; i < 2 * kColumns; ++i) {
      const int half = i / kColumns, column = i % kColumns;
      const Index key = first_key + key_offset<kRun>(column);
      if (key < ranges[half].first || key >= ranges[half].end) {
        scores[accumulator_index(half, column)] = -infinity();
      }
    }
  }
};

// Hides the keys past the end, and with kCausal those past the query. Most tiles have none.
template <int kRun, bool kCausal, int kCount>
INGOT_DEVICE void hide_late_keys(float (&scores)[kCount], Index keys, Index query,
                                 Index first_key) {
  const Index warp_query = query - threadIdx.x % 32 / 4;
  if (first_key + 2 * kCount <= (kCausal ? at_most(warp_query + 1, keys) : keys)) return;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Index end = kCausal ? at_most(query + 8 * half + 1, keys) : keys;
    const Index room = end - first_key - key_offset<kRun>(0);
#pragma unroll
    for (int column = 0; column < kCount / 2; ++column) {
      if (column / kRun * 4 * kRun + column % kRun >= room) {
        scores[accumulator_index(half, column)] = -infinity();
      }
    }
  }
}

// Peaks are in units of log 2, so that a weight takes one multiply-add and one exponential. Masked
// scores (kAreScaled) can be too large for that, and stay in natural units.
template <bool kAreScaled>
struct RunningSoftmax {
  float peak[2] = {-infinity(), -infinity()};
  float total[2] = {};  // of this thread's columns
  float decay[2];       // what earlier sums must be multiplied by, after `absorb`

  static INGOT_DEVICE float weight_below(float value, float peak) {
    const float gap = value - (peak == -infinity() ? 0 : peak);
    return approximate_exp2(kAreScaled ? gap * kLog2E : gap);
  }

  // Turns scores into weights. `scale` is positive.
  template <int kCount>
  INGOT_DEVICE void absorb(float (&scores)[kCount], float scale) {
    const float factor = scale * kLog2E;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float tops[2] = {scores[2 * half], scores[2 * half + 1]};
#pragma unroll
      for (int column = 2; column < kCount / 2; ++column) {
        tops[column % 2] = fmaxf(tops[column % 2], scores[accumulator_index(half, column)]);
      }
      const float top = combine_in_warp<Max<float>, 1, 4>(fmaxf(tops[0], tops[1]));
      const float next = fmaxf(peak[half], kAreScaled ? top : __fmul_rn(top, factor));
      decay[half] = weight_below(peak[half], next);
      peak[half] = next;
      total[half] *= decay[half];
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int half = i / 2 % 2;
      const float shift = peak[half] == -infinity() ? 0 : peak[half];
      scores[i] = approximate_exp2(kAreScaled ? (scores[i] - shift) * kLog2E
                                              : fmaf(scores[i], factor, -shift));
      total[half] += scores[i];
    }
  }

  template <int kCount>
  INGOT_DEVICE void rescale(float (&sums)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] *= decay[i / 2 % 2];
  }

  INGOT_DEVICE float row_total(int half) const {
    return combine_in_warp<Sum<float>, 1, 4>(total[half]);
  }
};

// A row with no key gives zeros.
INGOT_DEVICE float normalizer(float total) {
  return total == 0 ? 0 : approximate_reciprocal(total);
}

// Weights as the left operand of the second product, 16 keys to a step.
template <typename T, int kSteps>
INGOT_DEVICE void pack_weights(const float (&weights)[8 * kSteps], unsigned (&packed)[kSteps][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kSteps; ++i) {
    packed[i / 4][i % 4] = narrow_pair<T>(weights[2 * i], weights[2 * i + 1]);
  }
}

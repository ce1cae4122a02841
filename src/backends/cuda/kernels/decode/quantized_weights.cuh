// The weights of Op::kQuantizedMatMul, as a format of weight_stream.cuh and spelt out in full.
#pragma once

#include "decode/weight_stream.cuh"
#include "plain/elementwise.cuh"
#include "plain/reducers.cuh"

// Adds the products of two signed 16-bit numbers with two of the four bytes of `codes`.
template <bool kHigh>
INGOT_DEVICE int add_products(unsigned pair, unsigned codes, int sum) {
  if constexpr (kHigh) {
    asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(pair), "r"(codes));
  } else {
    asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(pair), "r"(codes));
  }
  return sum;
}

// Activations are rounded to 16-bit integers, with a scale for those of each vector of codes. That
// loses next to nothing, and two products then take one instruction.
template <int kBits, typename Scale, int kVectorsPerGroup>
struct QuantizedWeights {
  static constexpr int kPerVector = 128 / kBits;
  static constexpr int kPerPiece = 8;
  static constexpr int kPieces = kPerVector / kPerPiece;
  static constexpr int kScalesPerWord = 4 / sizeof(Scale);

  template <int kThreads>
  struct Slot {
    uint4 codes[kTileColumns][kThreads];
    // No less than a word can be copied. A warp's first lanes take one each of those that it needs.
    unsigned scales[kTileColumns][kThreads];
    unsigned offsets[kTileColumns][kThreads];
  };

  template <int kVectors>
  struct Activations {
    uint4 pieces[kPieces][kVectors];
    float2 scale_and_sum[kVectors];

    // Neighbouring lanes have the pieces of one vector, and the whole warp comes here.
    INGOT_DEVICE void put(int piece, const Lanes<float, 8>& values) {
      float peak = 0;
#pragma unroll
      for (const float value : values.at) peak = scalar::max(peak, fabsf(value));
      peak = combine_in_warp<Max<float>, 1, kPieces>(peak);
      const float factor = peak > 0x1p-100F ? 32767 / peak : 0;
      int rounded[8];
      int sum = 0;
#pragma unroll
      for (int i = 0; i < 8; ++i) sum += rounded[i] = __float2int_rn(values.at[i] * factor);
      sum = combine_in_warp<Sum<int>, 1, kPieces>(sum);

      const int vector = piece / kPieces;
      if (vector >= kVectors) return;
      const auto pair = [&](int low, int high) {
        return __byte_perm(rounded[low], rounded[high], 0x5410);
      };
      // The low halves of four bytes are the even codes.
      pieces[piece % kPieces][vector] = kBits == 4
                                            ? uint4{pair(0, 2), pair(4, 6), pair(1, 3), pair(5, 7)}
                                            : uint4{pair(0, 1), pair(2, 3), pair(4, 5), pair(6, 7)};
      const float scale = peak * (1.0F / 32767);
      if (piece % kPieces == 0) scale_and_sum[vector] = {scale, scale * static_cast<float>(sum)};
    }
  };

  const unsigned char* codes;
  const Scale* scales;
  const Scale* offsets;
  Index pitch;
  Index groups;

  INGOT_DEVICE Index group_of(Index column, int vector) const {
    return column * groups + quotient(vector, kVectorsPerGroup);
  }

  INGOT_DEVICE Index word_of(Index column, int vector) const {
    return quotient(group_of(column, vector), kScalesPerWord);
  }

  static INGOT_DEVICE float scale_in(unsigned word, Index group) {
    if constexpr (kScalesPerWord == 1) {
      return __uint_as_float(word);
    } else {
      return widen(Scale{static_cast<unsigned short>(word >> (group & 1) * 16)});
    }
  }

  template <int kThreads>
  INGOT_DEVICE void request(Slot<kThreads>& slot, int place, Index column, int vector) const {
    copy_later(&slot.codes[place][threadIdx.x], codes + column * pitch + vector * 16);
    const int lane = threadIdx.x % 32;
    const int last = at_most(vector - lane + 31, groups * kVectorsPerGroup - 1);
    const Index word = word_of(column, vector - lane) + lane;
    if (word > word_of(column, last)) return;
    copy_later(&slot.scales[place][threadIdx.x], scales + word * kScalesPerWord);
    copy_later(&slot.offsets[place][threadIdx.x], offsets + word * kScalesPerWord);
  }

  template <int kThreads, int kVectors, int kRows>
  INGOT_DEVICE void multiply(const Slot<kThreads>& slot, int place, Index column, int vector,
                             const Activations<kVectors> (&x)[kRows], float (&sums)[kRows]) const {
    const uint4 held = slot.codes[place][threadIdx.x];
    const unsigned words[4] = {held.x, held.y, held.z, held.w};
    const int lane = threadIdx.x % 32;
    const int holder =
        threadIdx.x - lane + word_of(column, vector) - word_of(column, vector - lane);
    const float scale = scale_in(slot.scales[place][holder], group_of(column, vector));
    const float offset = scale_in(slot.offsets[place][holder], group_of(column, vector));
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      int sum = 0;
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        const uint4 values = x[row].pieces[piece][vector];
        const unsigned first = kBits == 4 ? words[piece] & 0x0f0f0f0f : words[2 * piece];
        const unsigned second = kBits == 4 ? words[piece] >> 4 & 0x0f0f0f0f : words[2 * piece + 1];
        sum = add_products<true>(values.y, first, add_products<false>(values.x, first, sum));
        sum = add_products<true>(values.w, second, add_products<false>(values.z, second, sum));
      }
      const float2 block = x[row].scale_and_sum[vector];
      sums[row] = fmaf(static_cast<float>(sum), scale * block.x, fmaf(offset, block.y, sums[row]));
    }
  }
};

// The weights of `Codes::kWidth` bytes, which lie within one group, from flat position `index` on.
template <int kBits, typename Codes, typename Scales, typename Offsets>
INGOT_DEVICE auto dequantized(Index index, Index group_size, Codes codes, Scales scales,
                              Offsets offsets) {
  constexpr int kPerByte = 8 / kBits;
  const auto bytes = codes.load(quotient(index, kPerByte));
  Lanes<float, Codes::kWidth * kPerByte> weights;
#pragma unroll
  for (int i = 0; i < Codes::kWidth * kPerByte; ++i) {
    // Only a group of an odd size ends within a byte.
    const Index group = quotient(index + (Codes::kWidth == 1 ? i : 0), group_size);
    const int code = bytes[i / kPerByte] >> i % kPerByte * kBits & (1 << kBits) - 1;
    weights.at[i] = fmaf(static_cast<float>(code), scales.get(group), offsets.get(group));
  }
  return weights;
}

#include "backends/cpu/run/integer/requantize.h"

#include <type_traits>

#include "backends/cpu/run/fast/simd/finish.h"
#include "backends/cpu/run/simd/codes.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

struct NoAddend {};

// What becomes of a rescaled sum.
enum class Ending : uint8_t { kFloat, kCode, kScaledCode };

template <typename Addend>
HWY_INLINE Floats load_addend(const Addend* from, int64_t count) {
  if constexpr (std::is_same_v<Addend, float>) {
    return load_up_to(from, count);
  } else {
    return hn::ConvertTo(kFloats, load_codes(from, count));
  }
}

// Goes down kVectors vectors of columns, whose factors stay in registers. Each has `count` columns.
template <typename Addend, Ending kEnding, int kVectors>
HWY_INLINE void rescale_columns(const Tile& sums, const Rescaling& rescaling,
                                const CodeWriter& writer, const Tile& out, int64_t rows,
                                int64_t column, int64_t count) {
  using Result = std::conditional_t<kEnding == Ending::kFloat, float, uint8_t>;
  constexpr bool kHasAddend = !std::is_same_v<Addend, NoAddend>;
  Floats scales[kVectors];
  Floats biases[kVectors];
  Floats addend_scales[kVectors];
  INGOT_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    const int64_t at = column + vector * kLanes;
    scales[vector] = load_up_to(rescaling.scales + at, count);
    biases[vector] = load_up_to(rescaling.biases + at, count);
    if (kHasAddend) addend_scales[vector] = load_up_to(rescaling.addend_scales + at, count);
  }

  const int64_t sum_pitch = sums.row_stride;
  const int64_t addend_pitch = rescaling.addend.row_stride;
  const int64_t out_pitch = out.row_stride;
  const int32_t* from = static_cast<const int32_t*>(sums.data) + column;
  const auto* addend = static_cast<const Addend*>(rescaling.addend.data);
  Result* to = static_cast<Result*>(out.data) + column;
  for (int64_t row = 0; row < rows; ++row, from += sum_pitch, to += out_pitch) {
    INGOT_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const int at = vector * kLanes;
      Floats value = hn::ConvertTo(kFloats, hn::LoadU(kInts32, from + at));
      value = hn::MulAdd(value, scales[vector], biases[vector]);
      if constexpr (kHasAddend) {
        const Floats term = load_addend(addend + row * addend_pitch + column + at, count);
        value = hn::MulAdd(term, addend_scales[vector], value);
      }
      if constexpr (kEnding == Ending::kFloat) {
        store_up_to(value, to + at, count);
      } else {
        writer.write(kEnding == Ending::kCode ? value : writer.scaled(value), to + at, count);
      }
    }
  }
}

template <typename Addend, Ending kEnding>
HWY_NOINLINE HWY_FLATTEN void rescale(const Tile& sums, const Rescaling& rescaling,
                                      const Quantizer& quantizer, const Tile& out, int64_t rows,
                                      int64_t columns) {
  constexpr int kTogether = kLanes == 16 ? 4 : 2;
  const CodeWriter writer(quantizer);
  int64_t column = 0;
  for (; column + kTogether * kLanes <= columns; column += kTogether * kLanes) {
    rescale_columns<Addend, kEnding, kTogether>(sums, rescaling, writer, out, rows, column, kLanes);
  }
  for (; column < columns; column += kLanes) {
    rescale_columns<Addend, kEnding, 1>(sums, rescaling, writer, out, rows, column,
                                        columns - column);
  }
}

template <Ending kEnding>
auto rescaler_for(const Tile& addend) {
  if (addend.data == nullptr) return rescale<NoAddend, kEnding>;
  if (addend.dtype == DType::kFloat32) return rescale<float, kEnding>;
  return addend.dtype == DType::kInt8 ? rescale<int8_t, kEnding> : rescale<uint8_t, kEnding>;
}

}  // namespace

void rescale_sums(const Tile& sums, const Rescaling& rescaling, const Quantizer* quantizer,
                  const Tile& out, int64_t rows, int64_t columns) {
  if (quantizer == nullptr) {
    return rescaler_for<Ending::kFloat>(rescaling.addend)(sums, rescaling, {}, out, rows, columns);
  }
  const auto rescaler = quantizer->scale == 1 && quantizer->offset == 0
                            ? rescaler_for<Ending::kCode>(rescaling.addend)
                            : rescaler_for<Ending::kScaledCode>(rescaling.addend);
  rescaler(sums, rescaling, *quantizer, out, rows, columns);
}

void correct_sums(const Tile& sums, const int32_t* corrections, int64_t rows, int64_t columns) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const Ints32 correction = hn::LoadU(kInts32, corrections + column);
    int32_t* sum = static_cast<int32_t*>(sums.data) + column;
    for (int64_t row = 0; row < rows; ++row, sum += sums.row_stride) {
      hn::StoreU(hn::LoadU(kInts32, sum) + correction, kInts32, sum);
    }
  }
}

}  // namespace ingot::cpu::INGOT_ISA

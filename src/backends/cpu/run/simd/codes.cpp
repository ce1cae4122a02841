#include "backends/cpu/run/simd/codes.h"

#include "backends/cpu/run/simd/reductions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

// Calls convert(source, target, count) on each vector.
template <typename From, typename To, typename Convert>
HWY_INLINE void convert_rows(Tile from, Tile to, int64_t rows, int64_t columns,
                             const Convert& convert) {
  if (from.row_stride == columns && to.row_stride == columns) {
    columns *= rows;
    rows = 1;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const From* source = static_cast<const From*>(from.data) + row * from.row_stride;
    To* target = static_cast<To*>(to.data) + row * to.row_stride;
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) {
      convert(source + column, target + column, kLanes);
    }
    if (column < columns) convert(source + column, target + column, columns - column);
  }
}

template <typename Code>
void widen(const Tile& from, const Tile& to, int64_t rows, int64_t columns) {
  convert_rows<Code, float>(from, to, rows, columns, [](const Code* x, float* y, int64_t count) {
    const Floats values = hn::ConvertTo(kFloats, load_codes(x, count));
    count == kLanes ? store(values, y) : store_first(values, y, count);
  });
}

// Takes whole vectors of at most kWidth channels, and leaves the rest to narrower ones.
template <typename Code, size_t kWidth = 64>
void pool(const PoolWindow& window, int64_t channel, int64_t channels, Code* results) {
  const hn::CappedTag<Code, kWidth> tag;
  const auto lanes = static_cast<int64_t>(hn::MaxLanes(tag));
  for (; channel + lanes <= channels; channel += lanes) {
    const Code* first = static_cast<const Code*>(window.first) + channel;
    auto greatest = hn::Set(tag, hwy::LimitsMin<Code>());
    for_each_tap(window,
                 [&](int64_t tap) { greatest = hn::Max(greatest, hn::LoadU(tag, first + tap)); });
    hn::StoreU(greatest, tag, results + channel);
  }
  if constexpr (kWidth > 1) {
    if (channel < channels) pool<Code, kWidth / 8>(window, channel, channels, results);
  }
}

}  // namespace

[[gnu::flatten]] void quantize_rows(const Quantizer& quantizer, const Tile& from, const Tile& to,
                                    int64_t rows, int64_t columns) {
  const CodeWriter writer(quantizer);
  convert_rows<float, uint8_t>(
      from, to, rows, columns, [&](const float* x, uint8_t* y, int64_t count) {
        writer.write(writer.scaled(count == kLanes ? load(x) : load_first(x, count)), y, count);
      });
}

void widen_codes(const Tile& from, const Tile& to, int64_t rows, int64_t columns) {
  (from.dtype == DType::kInt8 ? widen<int8_t> : widen<uint8_t>)(from, to, rows, columns);
}

void pool_codes(DType dtype, const PoolWindow& window, int64_t channels, void* results) {
  if (dtype == DType::kInt8) return pool(window, 0, channels, static_cast<int8_t*>(results));
  pool(window, 0, channels, static_cast<uint8_t*>(results));
}

}  // namespace ingot::cpu::INGOT_ISA

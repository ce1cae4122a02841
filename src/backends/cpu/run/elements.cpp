#include "backends/cpu/run/elements.h"

#include "backends/cpu/run/codes.h"
#include "base/float16.h"

namespace ingot::cpu {
namespace {

template <typename From, typename To, typename Convert>
void convert(const Tile& from, const Tile& to, int64_t rows, int64_t columns, Convert converted) {
  const int64_t from_step = from.column_stride;
  const int64_t to_step = to.column_stride;
  for (int64_t row = 0; row < rows; ++row) {
    const From* source = static_cast<const From*>(from.data) + row * from.row_stride;
    To* target = static_cast<To*>(to.data) + row * to.row_stride;
    for (int64_t column = 0; column < columns; ++column) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number, and keeps its sign
      target[column * to_step] = static_cast<To>(converted(source[column * from_step]));
    }
  }
}

bool is_vector_copy(DType computed, DType stored) {
  return computed == compute_type(stored);
}

}  // namespace

template <typename T>
void load_tile(Isa isa, const Tile& from, Rows<T> to, int64_t rows, int64_t columns) {
  const Tile target = to.tile();
  if (is_vector_copy(target.dtype, from.dtype)) {
    return INGOT_FOR_ISA(isa, copy_tile)(from, target, rows, columns);
  }
  if (target.dtype == DType::kFloat32 && is_code(from.dtype) && from.column_stride == 1) {
    return INGOT_FOR_ISA(isa, widen_codes)(from, target, rows, columns);
  }
  const auto same = [](auto value) { return value; };
  switch (from.dtype) {
    case DType::kBool:
      return convert<uint8_t, T>(from, target, rows, columns, [](uint8_t x) { return x != 0; });
    case DType::kUInt8: return convert<uint8_t, T>(from, target, rows, columns, same);
    case DType::kInt8: return convert<int8_t, T>(from, target, rows, columns, same);
    case DType::kInt16: return convert<int16_t, T>(from, target, rows, columns, same);
    case DType::kInt32: return convert<int32_t, T>(from, target, rows, columns, same);
    case DType::kInt64: return convert<int64_t, T>(from, target, rows, columns, same);
    case DType::kFloat16:
      return convert<uint16_t, T>(from, target, rows, columns, float16_to_float);
    case DType::kBFloat16:
      return convert<uint16_t, T>(from, target, rows, columns, bfloat16_to_float);
    case DType::kFloat32: return convert<float, T>(from, target, rows, columns, same);
    case DType::kFloat64: return convert<double, T>(from, target, rows, columns, same);
  }
}

template <typename T>
void store_tile(Isa isa, Rows<T> from, const Tile& to, int64_t rows, int64_t columns) {
  const Tile source = from.tile();
  if (is_vector_copy(source.dtype, to.dtype)) {
    return INGOT_FOR_ISA(isa, copy_tile)(source, to, rows, columns);
  }
  const auto same = [](T value) { return value; };
  const auto whole = [dtype = to.dtype](T value) {
    return std::is_integral_v<T> ? static_cast<int64_t>(value) : to_integer(value, dtype);
  };
  switch (to.dtype) {
    case DType::kBool:
      return convert<T, uint8_t>(source, to, rows, columns, [](T x) { return x != 0; });
    case DType::kUInt8:
    case DType::kInt8: return convert<T, uint8_t>(source, to, rows, columns, whole);
    case DType::kInt16: return convert<T, int16_t>(source, to, rows, columns, whole);
    case DType::kInt32: return convert<T, int32_t>(source, to, rows, columns, whole);
    case DType::kInt64: return convert<T, int64_t>(source, to, rows, columns, whole);
    case DType::kFloat16: return convert<T, uint16_t>(source, to, rows, columns, float_to_float16);
    case DType::kBFloat16:
      return convert<T, uint16_t>(source, to, rows, columns, float_to_bfloat16);
    case DType::kFloat32: return convert<T, float>(source, to, rows, columns, same);
    case DType::kFloat64: return convert<T, double>(source, to, rows, columns, same);
  }
}

template void load_tile(Isa, const Tile&, Rows<float>, int64_t, int64_t);
template void load_tile(Isa, const Tile&, Rows<double>, int64_t, int64_t);
template void load_tile(Isa, const Tile&, Rows<int64_t>, int64_t, int64_t);
template void store_tile(Isa, Rows<float>, const Tile&, int64_t, int64_t);
template void store_tile(Isa, Rows<double>, const Tile&, int64_t, int64_t);
template void store_tile(Isa, Rows<int64_t>, const Tile&, int64_t, int64_t);

int64_t integer_limit(DType dtype, bool greatest) {
  if (dtype == DType::kBool) return greatest ? 1 : 0;
  if (dtype == DType::kUInt8) return greatest ? UINT8_MAX : 0;
  return (greatest ? INT64_MAX : INT64_MIN) >> (64 - 8 * size_of(dtype));
}

}  // namespace ingot::cpu

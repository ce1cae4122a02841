#include "cpu/test_tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/float16.h"

namespace ingot::cpu::testing {
namespace {

constexpr uint8_t kGuard = 0xff;
constexpr int64_t kGuardElements = 67;  // more than a vector, and leaves the elements unaligned

template <typename T>
T read(const uint8_t* place) {
  T value;
  std::memcpy(&value, place, sizeof(T));
  return value;
}

template <typename T>
void write(uint8_t* place, T value) {
  std::memcpy(place, &value, sizeof(T));
}

Number read_element(DType dtype, const uint8_t* place) {
  switch (dtype) {
    case DType::kInt8: return read<int8_t>(place);
    case DType::kInt16: return read<int16_t>(place);
    case DType::kInt32: return read<int32_t>(place);
    case DType::kInt64: return read<int64_t>(place);
    case DType::kFloat16: return float16_to_float(read<uint16_t>(place));
    case DType::kBFloat16: return bfloat16_to_float(read<uint16_t>(place));
    case DType::kFloat32: return read<float>(place);
    case DType::kFloat64: return read<double>(place);
    default: return *place;
  }
}

void write_element(DType dtype, uint8_t* place, Number value) {
  switch (dtype) {
    case DType::kBool: return write(place, value != 0);
    case DType::kFloat16: return write(place, float_to_float16(static_cast<float>(value)));
    case DType::kBFloat16: return write(place, float_to_bfloat16(static_cast<float>(value)));
    case DType::kFloat32: return write(place, static_cast<float>(value));
    case DType::kFloat64: return write(place, static_cast<double>(value));
    default: {
      const auto whole = static_cast<int64_t>(value);
      std::memcpy(place, &whole, size_of(dtype));
    }
  }
}

double next_random() {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return static_cast<double>(state >> 11) * 0x1p-53;
}

}  // namespace

void for_each_index(const Ints& shape, const std::function<void(const Ints&)>& visit) {
  if (std::count(shape.begin(), shape.end(), 0) != 0) return;
  Ints index(shape.size(), 0);
  while (true) {
    visit(index);
    int axis = static_cast<int>(shape.size()) - 1;
    while (axis >= 0 && ++index[axis] == shape[axis]) index[axis--] = 0;
    if (axis < 0) return;
  }
}

Number stored_as(DType dtype, Number value) {
  uint8_t place[8];
  write_element(dtype, place, value);
  return read_element(dtype, place);
}

Tensor::Tensor(DType dtype, Ints sizes, Layout layout)
    : dtype(dtype), shape(std::move(sizes)), strides(shape.size()), offset(kGuardElements) {
  Ints inner_first(shape.size());
  for (size_t k = 0; k < shape.size(); ++k) {
    inner_first[k] = layout == Layout::kReversed ? k : shape.size() - 1 - k;
  }
  if (layout == Layout::kChannelsLast) {
    std::rotate(inner_first.begin(), inner_first.end() - 2, inner_first.end() - 1);
  }
  const int64_t gap = layout == Layout::kGapped ? 1 : 0;
  int64_t extent = 1 + gap;
  for (const int64_t axis : inner_first) {
    strides[axis] = extent;
    extent = extent * shape[axis] + gap;
  }
  bytes.resize((extent + 2 * kGuardElements) * size_of(dtype));
  std::memset(bytes.data(), kGuard, bytes.size());
}

Tensor Tensor::of(DType dtype, const std::vector<Number>& values) {
  return Tensor(dtype, {static_cast<int64_t>(values.size())}).fill([&](const Ints& index) {
    return values[index[0]];
  });
}

Tensor Tensor::random(DType dtype, Ints shape, Layout layout) {
  return Tensor(dtype, std::move(shape), layout).fill([&](const Ints&) {
    const double unit = next_random();
    if (is_float(dtype)) return 4 * unit - 2;
    return std::floor(dtype == DType::kBool ? 2 * unit : 16 * unit - 8);
  });
}

int64_t Tensor::position(const Ints& index) const {
  int64_t element = offset;
  for (size_t axis = 0; axis < index.size(); ++axis) element += index[axis] * strides[axis];
  return element * size_of(dtype);
}

Number Tensor::get(const Ints& index) const {
  return read_element(dtype, bytes.data() + position(index));
}

void Tensor::set(const Ints& index, Number value) {
  write_element(dtype, bytes.data() + position(index), value);
}

Tensor& Tensor::fill(const std::function<Number(const Ints&)>& value_at) {
  for_each_index(shape, [&](const Ints& index) { set(index, value_at(index)); });
  return *this;
}

Tensor Tensor::broadcast(const Ints& to) const {
  Tensor result = *this;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (shape[axis] != to[axis]) result.strides[axis] = 0;
  }
  result.shape = to;
  return result;
}

bool Tensor::guards_are_intact() const {
  std::vector<uint8_t> rest = bytes;
  for_each_index(shape, [&](const Ints& index) {
    std::memset(rest.data() + position(index), kGuard, size_of(dtype));
  });
  return rest[0] == kGuard && std::memcmp(rest.data(), rest.data() + 1, rest.size() - 1) == 0;
}

}  // namespace ingot::cpu::testing

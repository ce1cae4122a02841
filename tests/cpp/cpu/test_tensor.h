// Strided tensors with guard bytes, and the plain loops that references are written in.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "compiler/plan/tensor_ref.h"

namespace ingot::cpu::testing {

// Holds every value of every dtype exactly.
using Number = long double;

enum class Layout : uint8_t { kDense, kReversed, kGapped, kChannelsLast };

inline constexpr Layout kLayouts[] = {Layout::kDense, Layout::kReversed, Layout::kGapped};
inline constexpr DType kDTypes[] = {
    DType::kBool,  DType::kUInt8,   DType::kInt8,     DType::kInt16,   DType::kInt32,
    DType::kInt64, DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64};

void for_each_index(const Ints& shape, const std::function<void(const Ints&)>& visit);
// What a tensor of `dtype` holds once `value` is stored in it. Integers wrap round.
Number stored_as(DType dtype, Number value);

struct Tensor {
  DType dtype;
  Ints shape;
  Ints strides;
  int64_t offset;
  std::vector<uint8_t> bytes;  // those of no element hold a pattern that reads as NaN

  Tensor(DType dtype, Ints shape, Layout layout = Layout::kDense);
  static Tensor of(DType dtype, const std::vector<Number>& values);
  // Floats lie within two of zero, and integers have few enough values to tie.
  static Tensor random(DType dtype, Ints shape, Layout layout = Layout::kDense);

  Number get(const Ints& index) const;
  void set(const Ints& index, Number value);
  Tensor& fill(const std::function<Number(const Ints&)>& value_at);
  Tensor broadcast(const Ints& to) const;
  bool guards_are_intact() const;

 private:
  int64_t position(const Ints& index) const;
};

}  // namespace ingot::cpu::testing

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace ingot {

// A dense, row-major tensor in host memory. Uses of one object share one copy in the file.
struct Constant {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::shared_ptr<std::byte> storage;  // keeps alive whatever owns the bytes, such as a mapped file
  std::string name;                    // in the source's state_dict, if it is from there

  int64_t element_count() const;
  size_t byte_count() const { return static_cast<size_t>(element_count()) * size_of(dtype); }
  const std::byte* data() const { return storage.get(); }
  double element(int64_t index) const;

  template <typename T>
  std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(data()), byte_count() / sizeof(T)};
  }
};

using ConstantPtr = std::shared_ptr<const Constant>;

// Zero-filled, for the caller to write through `storage` before sharing it.
std::shared_ptr<Constant> allocate_constant(DType dtype, std::vector<int64_t> shape);
ConstantPtr copy_constant(DType dtype, std::vector<int64_t> shape, const void* data);

}  // namespace ingot

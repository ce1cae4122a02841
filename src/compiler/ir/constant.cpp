#include "compiler/ir/constant.h"

#include <cstdlib>

#include "base/allocator.h"
#include "base/float16.h"
#include "compiler/error.h"

namespace ingot {
namespace {

// Mapped weights need not be aligned.
template <typename T>
T read(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

}  // namespace

int64_t Constant::element_count() const {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

double Constant::element(int64_t index) const {
  switch (dtype) {
    case DType::kBool:
    case DType::kUInt8: return read<uint8_t>(data(), index);
    case DType::kInt8: return read<int8_t>(data(), index);
    case DType::kInt16: return read<int16_t>(data(), index);
    case DType::kInt32: return read<int32_t>(data(), index);
    case DType::kInt64: return static_cast<double>(read<int64_t>(data(), index));
    case DType::kFloat16: return float16_to_float(read<uint16_t>(data(), index));
    case DType::kBFloat16: return bfloat16_to_float(read<uint16_t>(data(), index));
    case DType::kFloat32: return read<float>(data(), index);
    default: return read<double>(data(), index);
  }
}

std::shared_ptr<Constant> allocate_constant(DType dtype, std::vector<int64_t> shape) {
  auto constant = std::make_shared<Constant>(Constant{dtype, std::move(shape), nullptr, {}});
  // calloc takes large blocks from the system already zeroed, so they cost nothing until written.
  size_t space = constant->byte_count() + kBufferAlignment;
  void* memory = std::calloc(space, 1);
  if (memory == nullptr) {
    raise(INGOT_OUT_OF_MEMORY, "out of memory: could not allocate a constant of {} bytes", space);
  }
  const std::shared_ptr<void> owner(memory, std::free);
  std::align(kBufferAlignment, constant->byte_count(), memory, space);
  constant->storage = {owner, static_cast<std::byte*>(memory)};
  return constant;
}

ConstantPtr copy_constant(DType dtype, std::vector<int64_t> shape, const void* data) {
  std::shared_ptr<Constant> constant = allocate_constant(dtype, std::move(shape));
  if (constant->byte_count() != 0)
    std::memcpy(constant->storage.get(), data, constant->byte_count());
  return constant;
}

}  // namespace ingot

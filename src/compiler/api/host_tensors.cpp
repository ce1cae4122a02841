#include "compiler/api/host_tensors.h"

#include <cstring>

#include "compiler/error.h"
#include "runtime/layout.h"

namespace ingot {
namespace {

bool is_row_major(const ingot_tensor& tensor) {
  int64_t stride = 1;
  for (int axis = tensor.rank; axis-- > 0; stride *= tensor.shape[axis]) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != stride) return false;
  }
  return true;
}

// Appends the elements of `tensor` from `axis` inwards, beginning at `from`.
void gather(const ingot_tensor& tensor, int axis, const std::byte* from, std::byte*& to) {
  const int width = size_of(static_cast<DType>(tensor.dtype));
  if (axis == tensor.rank) {
    std::memcpy(to, from, width);
    to += width;
    return;
  }
  for (int64_t index = 0; index < tensor.shape[axis]; ++index) {
    gather(tensor, axis + 1, from + index * tensor.strides[axis] * width, to);
  }
}

}  // namespace

void check_host_tensor(const std::string& what, const ingot_tensor& tensor) {
  if (tensor.device.kind != INGOT_CPU) {
    raise(INGOT_INVALID_ARGUMENT, "{}: expected a tensor in host memory", what);
  }
  bool is_sound = tensor.dtype >= 0 && tensor.dtype < kDTypeCount && tensor.rank >= 0 &&
                  tensor.rank <= kMaxRank;
  int64_t bytes = sizeof(double);
  for (int axis = 0; is_sound && axis < tensor.rank; ++axis) {
    is_sound =
        tensor.shape[axis] >= 0 && !__builtin_mul_overflow(bytes, tensor.shape[axis], &bytes);
  }
  if (!is_sound || (tensor.data == nullptr && !is_empty(tensor))) {
    raise(INGOT_INVALID_ARGUMENT, "{}: expected data, a known dtype and a sound shape", what);
  }
}

std::shared_ptr<Constant> dense_copy(const ingot_tensor& tensor) {
  const auto dtype = static_cast<DType>(tensor.dtype);
  auto constant = allocate_constant(dtype, {tensor.shape, tensor.shape + tensor.rank});
  const auto* data = static_cast<const std::byte*>(tensor.data);
  std::byte* next = constant->storage.get();
  if (is_empty(tensor)) return constant;
  if (is_row_major(tensor)) {
    std::memcpy(next, data, constant->byte_count());
  } else {
    gather(tensor, 0, data, next);
  }
  return constant;
}

ConstantPtr borrow_weight(const char* name, const ingot_tensor& tensor) {
  check_host_tensor(fmt::format("weight '{}'", name), tensor);
  const auto dtype = static_cast<DType>(tensor.dtype);
  std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.rank);
  auto* data = static_cast<std::byte*>(tensor.data);
  const bool is_aligned = reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0;
  if (!is_empty(tensor) && is_aligned && is_row_major(tensor)) {
    const std::shared_ptr<std::byte> borrowed(data, [](std::byte*) {});
    return std::make_shared<const Constant>(Constant{dtype, std::move(shape), borrowed, name});
  }
  const std::shared_ptr<Constant> constant = dense_copy(tensor);
  constant->name = name;
  return constant;
}

}  // namespace ingot

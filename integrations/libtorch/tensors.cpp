#include "tensors.h"

#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <algorithm>

#include "ingot/tensor.hpp"

namespace ingot::libtorch {
namespace {

// In the order of ingot_dtype.
constexpr c10::ScalarType kScalarTypes[] = {at::kBool,  at::kByte,  at::kChar, at::kShort,
                                            at::kInt,   at::kLong,  at::kHalf, at::kBFloat16,
                                            at::kFloat, at::kDouble};

at::IntArrayRef first(const int64_t* values, int32_t count) {
  return {values, static_cast<size_t>(count)};
}

}  // namespace

c10::Device device_of(ingot_device device) {
  if (device.kind == INGOT_CPU) return at::kCPU;
  return {at::kCUDA, static_cast<c10::DeviceIndex>(device.index)};
}

c10::ScalarType scalar_type_named(const std::string& name) {
  for (int32_t dtype = 0; dtype <= INGOT_FLOAT64; ++dtype) {
    if (name == dtype_info(dtype).name) return kScalarTypes[dtype];
  }
  if (name == "complex64") return at::kComplexFloat;
  if (name == "complex128") return at::kComplexDouble;
  throw Error(INGOT_UNSUPPORTED, "the libtorch integration does not know the dtype " + name);
}

void* current_stream(ingot_device device) {
  if (device.kind == INGOT_CPU) return nullptr;
  return c10::impl::getDeviceGuardImpl(at::kCUDA)->getStream(device_of(device)).native_handle();
}

ingot_tensor describe(const at::Tensor& tensor) {
  const auto* type =
      std::find(std::begin(kScalarTypes), std::end(kScalarTypes), tensor.scalar_type());
  const bool is_dense = tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_neg();
  if (type == std::end(kScalarTypes) || !is_dense || tensor.dim() > INGOT_MAX_RANK ||
      !(tensor.is_cpu() || tensor.is_cuda())) {
    throw Error(INGOT_BAD_INPUT,
                "expected a dense, real CPU or CUDA tensor of rank 12 at most, got a " +
                    tensor.toString() + " of rank " + std::to_string(tensor.dim()));
  }
  ingot_tensor described = {};
  described.data = tensor.data_ptr();
  if (tensor.is_cuda()) described.device = {INGOT_CUDA, static_cast<int32_t>(tensor.get_device())};
  described.dtype = static_cast<int32_t>(type - kScalarTypes);
  described.rank = static_cast<int32_t>(tensor.dim());
  std::copy(tensor.sizes().begin(), tensor.sizes().end(), described.shape);
  std::copy(tensor.strides().begin(), tensor.strides().end(), described.strides);
  return described;
}

at::Tensor view(const ingot_tensor& tensor) {
  const at::IntArrayRef shape = first(tensor.shape, tensor.rank);
  if (c10::multiply_integers(shape) == 0) return allocate(tensor, tensor.device);
  return at::from_blob(tensor.data, shape, first(tensor.strides, tensor.rank),
                       at::dtype(kScalarTypes[tensor.dtype]).device(device_of(tensor.device)));
}

at::Tensor allocate(const ingot_tensor& layout, ingot_device device) {
  return at::empty_strided(first(layout.shape, layout.rank), first(layout.strides, layout.rank),
                           at::dtype(kScalarTypes[layout.dtype]).device(device_of(device)));
}

}  // namespace ingot::libtorch

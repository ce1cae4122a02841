// Translates between libtorch's tensors and the C interface's.
#pragma once

#include <ATen/core/Tensor.h>

#include "ingot/types.h"

namespace ingot::libtorch {

c10::Device device_of(ingot_device device);
c10::ScalarType scalar_type_named(const std::string& name);  // as Python spells it
void* current_stream(ingot_device device);

ingot_tensor describe(const at::Tensor& tensor);
at::Tensor view(const ingot_tensor& tensor);
at::Tensor allocate(const ingot_tensor& layout, ingot_device device);

}  // namespace ingot::libtorch

// Takes in the host tensors that a caller of the C interface describes.
#pragma once

#include <memory>
#include <string>

#include "compiler/ir/constant.h"
#include "ingot/types.h"

namespace ingot {

// Raises INGOT_INVALID_ARGUMENT, beginning with `what`, unless the two below can take `tensor`.
void check_host_tensor(const std::string& what, const ingot_tensor& tensor);
std::shared_ptr<Constant> dense_copy(const ingot_tensor& tensor);

// Checks a weight, and uses the caller's memory where it is dense and aligned.
ConstantPtr borrow_weight(const char* name, const ingot_tensor& tensor);

}  // namespace ingot

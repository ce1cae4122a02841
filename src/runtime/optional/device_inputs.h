// Inputs on a session's device, for calls that the runtime makes by itself.
#pragma once

#include "runtime/session.h"

namespace ingot {

class DeviceInputs {
 public:
  DeviceInputs(const Model& model, Executor& executor) : model_(model), executor_(executor) {}
  DeviceInputs(const DeviceInputs&) = delete;
  DeviceInputs& operator=(const DeviceInputs&) = delete;
  ~DeviceInputs();

  // Copies `given`, whose dtypes and shapes have been checked, so that a call may write to them.
  // One with no data becomes row-major zeros.
  Status copy_from(Session::Inputs given);
  Session::Inputs tensors() const { return {tensors_.data(), tensors_.size()}; }

 private:
  Status add_zeros(ingot_tensor& tensor, void*& memory);
  Status add_copy(ingot_tensor& tensor, void*& memory);

  const Model& model_;
  Executor& executor_;
  Array<ingot_tensor> tensors_;
  Array<void*> memory_;
};

// Room for a method's outputs, none of which has a buffer.
Status make_blank_outputs(const Model& model, size_t method, Array<ingot_tensor>& outputs);

// Gives the bytes that the tensor then takes, or a negative number if there are too many.
int64_t set_row_major(ingot_tensor& tensor);

}  // namespace ingot

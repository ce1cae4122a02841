// Complex tensors, which the IR holds as real ones with a last axis of two.
#pragma once

#include "compiler/convert/call.h"

namespace ingot::frontend {

struct Complex {
  Tensor real;
  Tensor imaginary;  // unset where it is zero

  // A real or complex tensor or number, in the precision of the call's result.
  static Complex argument(Call& call, Slot slot);
  Tensor imaginary_or_zero() const;
  Tensor stored() const;
};

}  // namespace ingot::frontend

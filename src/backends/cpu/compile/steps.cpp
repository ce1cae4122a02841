#include "backends/cpu/compile/steps.h"

#include <algorithm>

#include "compiler/ir/builder.h"

namespace ingot::cpu {

Ints channels_last(int rank) {
  Ints order = identity_order(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Step kernel_step(const Operation& operation, const std::string& kernel) {
  return {.kernel = kernel,
          .inputs = operation.inputs,
          .outputs = operation.outputs,
          .attributes = operation.attributes,
          .program = operation.program,
          .label = kernel,
          .origin = operation.origin,
          .flops = operation.flops()};
}

}  // namespace ingot::cpu

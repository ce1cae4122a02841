#include "backends/cpu/compile/steps.h"

namespace ingot::cpu {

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

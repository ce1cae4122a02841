// The kernels that this build links.
#pragma once

#include "backends/cpu/run/kernel.h"

namespace ingot::cpu {

Status find_factory(const char* kernel, KernelFactory& factory);

}  // namespace ingot::cpu

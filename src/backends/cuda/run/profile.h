#pragma once

#include "backends/cuda/run/launcher.h"

namespace ingot::cuda {

// Has the effect of running `kernel` once, and adds its time to `seconds`. One launch is too short
// for events to time, so that is the mean over a graph of repeats, with the operands in L2.
Status profile_kernel(Launcher& launcher, const Kernel& kernel, const Bindings& bindings,
                      CUstream stream, double& seconds);

}  // namespace ingot::cuda

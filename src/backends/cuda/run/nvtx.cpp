#include "backends/cuda/run/nvtx.h"

// NVTX is headers alone: a profiler injects the implementation.
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define INGOT_NVTX(call) call
#else
#define INGOT_NVTX(call)
#endif

namespace ingot::cuda {

void begin_range([[maybe_unused]] const char* name) {
  INGOT_NVTX(nvtxRangePushA(name));
}

void end_range() {
  INGOT_NVTX(nvtxRangePop());
}

}  // namespace ingot::cuda

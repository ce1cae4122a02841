// The run half of a build without the CUDA headers.
#include "runtime/device.h"

namespace ingot::cuda {

Status load_engine(const EngineView& view, const EngineOptions& /*options*/,
                   Owned<Engine>& /*engine*/) {
  return fail(INGOT_NO_ENGINE,
              "the engine is for an NVIDIA GPU (%s), but this copy of Ingot was built without CUDA",
              view.target());
}

}  // namespace ingot::cuda

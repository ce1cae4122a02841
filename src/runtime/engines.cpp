#include "runtime/model.h"

namespace ingot {

Status load_device_engine(ingot_device_kind kind, const EngineView& view,
                          const EngineOptions& options, Owned<Engine>& engine) {
  if (kind == INGOT_CPU) return cpu::load_engine(view, options, engine);
#ifdef INGOT_WITH_CUDA
  if (kind == INGOT_CUDA) return cuda::load_engine(view, options, engine);
#endif
  return fail(INGOT_DEVICE_ERROR,
              "the model is for a GPU, and this build of Ingot runs on the CPU only; load it with "
              "the device \"cpu\"");
}

}  // namespace ingot

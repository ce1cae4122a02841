// Linked into the lean runtime in place of the compiler.
#include "runtime/model.h"

namespace ingot {

Status rebuild_model(Model& /*stale*/, const char* reason, const ingot_load_options& /*options*/,
                     ModelPtr& /*rebuilt*/) {
  return fail(INGOT_NO_ENGINE,
              "%s; to build one for this host, run `ingot compile old.ingot -o new.ingot`", reason);
}

}  // namespace ingot

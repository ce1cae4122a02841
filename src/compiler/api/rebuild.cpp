#include "base/log.h"
#include "compiler/api/build.h"
#include "compiler/api/guarded.h"

namespace ingot {

Status rebuild_model(Model& stale, const char* reason, const ingot_load_options& options,
                     ModelPtr& rebuilt) {
  const Status status = guarded([&] {
    CompileOptions compile_options = {.device = stale.device()};
    FileContents contents = read_contents(stale, compile_options);
    Build build(std::move(contents), compile_options, /*always_cache=*/true);
    if (!build.find_cached(options)) {
      log(INGOT_LOG_WARNING, "%s; building one now. `ingot compile` does this ahead of time",
          reason);
    }
    rebuilt = build.load(options);
  });
  if (status.ok()) return status;
  return fail(status.code(), "%s; building one failed: %s", reason, status.message());
}

}  // namespace ingot

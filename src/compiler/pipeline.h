// The stages between a converted program and an engine.
#pragma once

#include "compiler/backend.h"

namespace ingot {

struct Calibration;

// What optimising has to tell the user.
struct Findings {
  std::vector<std::string> warnings;
  std::shared_ptr<const Calibration> calibration;  // null if none was made or used
};

// The passes that suit every device, precision included. A file keeps the result, so that an engine
// can be built from it again.
Program optimize(Program program, const CompileOptions& options);
Program optimize(Program program, const CompileOptions& options, Findings& findings);

// Decomposes, fuses, assigns layouts and selects kernels.
CompiledEngine build_engine(const Program& optimized, Backend& backend,
                            const CompileOptions& options);

}  // namespace ingot

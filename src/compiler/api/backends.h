// Chooses among the back ends. It is the only part of the compiler that names them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/backend.h"
#include "compiler/cache/tactic_log.h"

namespace ingot {

std::string name_of(ingot_device device);  // as `parse_device` reads it

// The kind of device that a target, such as "sm_86" or "x86-64", is for.
ingot_device_kind device_of_target(const std::string& target);

// The targets of a build that names none: this host's, or where a GPU is wanted and there is none,
// those of the build option INGOT_CUDA_ARCHITECTURES.
std::vector<std::string> default_targets(const CompileOptions& options);

// The back end for `options.device`. `target` is empty for this host's.
std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target,
                                      TacticLog* log = nullptr);

}  // namespace ingot

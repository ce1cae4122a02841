// NVIDIA's driver and libraries, as the runtime finds them on this host.
#pragma once

#include <cstdint>
#include <string>

#include "cli/command.h"

namespace ingot::cli {

enum class NvidiaLibrary : uint8_t { kDriver, kNvrtc, kCublas, kCudnn };

struct FoundLibrary {
  std::string path;  // empty if it was not found
  std::string version;
};

struct Gpus {
  Strings usable;
  std::string refusal;  // why the first that cannot be used cannot, if there is one or none at all
};

bool has_cuda_back_end();
FoundLibrary find_library(NvidiaLibrary library);
Gpus find_gpus();

}  // namespace ingot::cli

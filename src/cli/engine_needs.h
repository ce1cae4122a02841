// What a file's engines ask of the runtime that is to run them.
#pragma once

#include <set>
#include <string>

namespace ingot::cli {

// Of all the engines for one kind of device.
struct EngineNeeds {
  bool is_for_gpu = false;
  std::set<std::string> targets;
  std::set<std::string> kernels;
  std::set<std::string> host_operators;
};

// `device` is "cpu", "cuda", or empty for the file's own. It fails if this release's runtime would
// have to build an engine first.
EngineNeeds read_needs(const std::string& path, const std::string& device);

}  // namespace ingot::cli

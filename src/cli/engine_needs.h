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

// Rewrites the file, if need be, so that a load that names no device takes this kind.
void make_default_device(const std::string& path, bool is_gpu);

}  // namespace ingot::cli

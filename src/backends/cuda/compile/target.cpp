#include "backends/cuda/compile/target.h"

#include <algorithm>
#include <cstdlib>

#include "compiler/error.h"

namespace ingot::cuda {
namespace {

// A common card of each architecture, with the rates that it reaches in practice.
constexpr Target kTypicalCards[] = {
    {75, 40, 64 * 1024, false, false, 45e12, 0.28e12},    // T4
    {80, 108, 163 * 1024, false, false, 270e12, 1.7e12},  // A100
    {86, 72, 99 * 1024, false, false, 95e12, 0.52e12},    // A10
    {87, 16, 163 * 1024, false, false, 35e12, 0.18e12},   // Jetson AGX Orin
    {89, 58, 99 * 1024, false, false, 90e12, 0.26e12},    // L4
    {90, 132, 227 * 1024, true, true, 790e12, 3e12},      // H100
    {100, 148, 227 * 1024, false, true, 1500e12, 7e12},   // B200
    {120, 170, 99 * 1024, false, true, 200e12, 1.6e12},   // RTX 5090
};
constexpr double kReachableBandwidth = 0.9;

Target typical_card(std::string_view name) {
  std::string known;
  for (const Target& card : kTypicalCards) {
    const std::string card_name = fmt::format("sm_{}", card.architecture);
    if (name == card_name) return card;
    known += (known.empty() ? "" : ", ") + card_name;
  }
  raise(INGOT_INVALID_ARGUMENT, "unknown GPU target '{}': expected one of {}", name, known);
}

Target features_of(const Device& device) {
  Target target = kTypicalCards[0];
  for (const Target& card : kTypicalCards) {
    if (card.architecture <= device.architecture) target = card;
  }
  target.half_flops_per_second *= 1.0 * device.multiprocessors / target.multiprocessors;
  if (device.bytes_per_second > 0) {
    target.bytes_per_second = kReachableBandwidth * device.bytes_per_second;
  }
  target.architecture = device.architecture;
  target.multiprocessors = device.multiprocessors;
  target.shared_bytes = device.shared_bytes;
  target.has_wgmma = device.architecture == 90;
  return target;
}

Target limited(Target target) {
  const char* name = std::getenv("INGOT_CUDA_LIMIT");
  if (name == nullptr || *name == '\0') return target;
  const Target limit = typical_card(name);
  target.architecture = std::min(target.architecture, limit.architecture);
  target.shared_bytes = std::min(target.shared_bytes, limit.shared_bytes);
  target.has_wgmma &= limit.has_wgmma;
  target.has_dependent_launch &= limit.has_dependent_launch;
  return target;
}

}  // namespace

BuildTarget resolve_target(const std::string& name, const CompileOptions& options) {
  Device device;
  const Status opened = open_device(options.device.index, device);
  if (opened.ok() && (name.empty() || name == fmt::format("sm_{}", device.architecture))) {
    return {device.architecture, limited(features_of(device)), device};
  }
  if (name.empty()) {
    raise(opened.code(), "{}. To build without a GPU, name a target such as sm_90",
          opened.message());
  }
  const Target card = typical_card(name);
  return {card.architecture, limited(card), std::nullopt};
}

}  // namespace ingot::cuda

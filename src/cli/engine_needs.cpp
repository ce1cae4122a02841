#include "cli/engine_needs.h"

#include <cstring>
#include <utility>

#include "backends/cpu/run/kernel.h"
#include "backends/cuda/run/step_format.h"
#include "cli/commands.h"
#include "format/container.h"
#include "format/metadata.h"
#include "runtime/file.h"

namespace ingot::cli {
namespace {

const fb::File& metadata_of(const v1::Model& model) {
  size_t size = 0;
  const auto* bytes = static_cast<const std::byte*>(ingot_model_bytes(model.raw(), &size));
  format::Bytes metadata;
  check(format::find_metadata({bytes, size}, metadata).to_c());
  return *fb::GetFile(metadata.data());
}

void add_needs(const fb::Engine& engine, EngineNeeds& needs) {
  needs.targets.insert(engine.target()->str());
  for (const flatbuffers::String* name : *engine.host_operators()) {
    needs.host_operators.insert(name->str());
  }
  for (const fb::Plan* plan : *engine.plans()) {
    for (const fb::Step* step : *plan->steps()) {
      if (step->kind() == fb::StepKind::Kernel) needs.kernels.insert(step->kernel()->str());
    }
  }
}

}  // namespace

EngineNeeds read_needs(const std::string& path, const std::string& device) {
  if (!device.empty() && device != "cpu" && device != "cuda") {
    stop(INGOT_INVALID_ARGUMENT, "--device: expected cpu or cuda, got '{}'", device);
  }
  const v1::Model model(path, {.device = "none"});
  EngineNeeds needs;
  needs.is_for_gpu = device.empty() ? model.device().kind == INGOT_CUDA : device == "cuda";
  const uint32_t version = needs.is_for_gpu ? cuda::kEngineVersion : cpu::kEngineVersion;
  for (const fb::Engine* engine : *metadata_of(model).engines()) {
    if ((engine->device() == INGOT_CUDA) == needs.is_for_gpu && engine->version() == version) {
      add_needs(*engine, needs);
    }
  }
  if (needs.targets.empty()) {
    stop(INGOT_NO_ENGINE,
         "'{0}' has no {1} engine that this release runs: make one with `ingot compile {0} "
         "--device {1}`",
         path, needs.is_for_gpu ? "cuda" : "cpu");
  }
  return needs;
}

// The default is the device of the first engine.
void make_default_device(const std::string& path, bool is_gpu) {
  const v1::Model model(path, {.device = "none"});
  const auto& engines = *metadata_of(model).engines();
  uint32_t chosen = 0;
  while ((engines.Get(chosen)->device() == INGOT_CUDA) != is_gpu) ++chosen;
  if (chosen == 0) return;

  size_t size = 0;
  const auto* bytes = static_cast<const std::byte*>(ingot_model_bytes(model.raw(), &size));
  std::vector<std::byte> file(bytes, bytes + size);
  // A list of tables holds the distance to each from its own place in the list.
  auto* distances = reinterpret_cast<flatbuffers::uoffset_t*>(
      &file[reinterpret_cast<const std::byte*>(engines.Data()) - bytes]);
  const auto apart = static_cast<flatbuffers::uoffset_t>(chosen * sizeof *distances);
  distances[chosen] = std::exchange(distances[0], distances[chosen] + apart) - apart;

  format::Header header = {};
  std::memcpy(&header, bytes, sizeof header);
  header =
      format::make_header(header.metadata_offset, std::span(file).subspan(header.metadata_offset));
  std::memcpy(file.data(), &header, sizeof header);
  check(save_file(file, path.c_str()).to_c());
}

}  // namespace ingot::cli

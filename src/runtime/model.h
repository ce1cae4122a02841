// A loaded file, and the engine from it that suits this host.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "base/allocator.h"
#include "format/container.h"
#include "ingot/runtime.h"
#include "runtime/device.h"
#include "runtime/file.h"

namespace ingot {

namespace fb {
struct Engine;
struct File;
}  // namespace fb

struct ReleaseModel {
  void operator()(Model* model) const;
};
using ModelPtr = std::unique_ptr<Model, ReleaseModel>;

// Made by `create`, one of the `open` functions and `load_engine`, and immutable from then on.
class Model {
 public:
  using Bytes = format::Bytes;

  static Status create(const ingot_load_options& options, ModelPtr& model);
  ModelPtr share();

  Status open_file(const char* path);
  Status open_memory(Bytes file);  // which outlives the model, unless it is `allocate_file`'s
  Status allocate_file(size_t bytes, std::span<std::byte>& file);
  // A file that was never put together, and so has no checksums. The parts outlive the model.
  Status open_parts(Bytes metadata, std::span<const Bytes> sections);

  // Fails with INGOT_NO_ENGINE where building one for `device()` would help.
  Status load_engine(const ingot_load_options& options);

  // For a model that stands in for a file none of whose engines fitted.
  void mark_rebuilt() { is_rebuilt_ = true; }
  void warn_if_rebuilt() const;

  const ingot_allocator& allocator() const { return allocator_; }
  ingot_device device() const { return device_; }
  Bytes bytes() const { return bytes_; }
  Bytes section(uint32_t index) const { return sections_[index]; }
  size_t section_count() const { return sections_.size(); }
  bool is_mapped() const { return !mapping_.bytes().empty(); }
  void evict(Bytes part) const { mapping_.evict(part); }

  const fb::File& file() const { return *file_; }
  const fb::Engine& engine_table() const { return *engine_table_; }
  const Engine* engine() const { return engine_.get(); }  // null if loaded only to be inspected
  const ingot_host_handler& handler(uint32_t host_operator) const {
    return handlers_[host_operator];
  }

 private:
  friend struct ReleaseModel;

  explicit Model(const ingot_allocator& allocator) : allocator_(allocator) {}

  Status read_metadata(Bytes metadata);
  Status read_sections();
  Status find_handlers(std::span<const ingot_host_handler> handlers);
  Status no_engine(const char* reason) const;

  ingot_allocator allocator_;
  std::atomic<uint32_t> references_ = 1;
  bool is_rebuilt_ = false;
  MappedFile mapping_;
  Array<std::byte> own_bytes_;
  Bytes bytes_;
  Array<Bytes> sections_;
  const fb::File* file_ = nullptr;
  const fb::Engine* engine_table_ = nullptr;
  ingot_device device_ = {INGOT_CPU, 0};
  Array<ingot_host_handler> handlers_;
  Owned<Engine> engine_;
};

// Reads "cpu", "cuda" or "cuda:1".
Status parse_device(const char* name, ingot_device& device);

// Loads the back end's half of an engine. It is the only place that names the back ends.
Status load_device_engine(ingot_device_kind kind, const EngineView& view,
                          const EngineOptions& options, Owned<Engine>& engine);

// Builds and loads an engine for `stale`, none of whose own fits, for `reason`. The compiler
// defines this, and the lean runtime has a definition that says what to do instead.
Status rebuild_model(Model& stale, const char* reason, const ingot_load_options& options,
                     ModelPtr& rebuilt);

}  // namespace ingot

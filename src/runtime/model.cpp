#include "runtime/model.h"

#include <cinttypes>
#include <cstdlib>
#include <cstring>

#include "base/log.h"
#include "format/metadata.h"
#include "format/verify.h"
#include "runtime/text.h"

namespace ingot {
namespace {

// Enough for the metadata and for every dtype.
constexpr size_t kLeastFileAlignment = 16;

#if defined(INGOT_BARE_METAL)

constexpr ingot_allocator kHeap = {};  // there is none, so the caller must give an allocator

#else

void* allocate_from_heap(void* /*user*/, size_t bytes, size_t alignment) {
  void* memory = nullptr;
  const size_t at_least_a_pointer = alignment < sizeof(void*) ? sizeof(void*) : alignment;
  return posix_memalign(&memory, at_least_a_pointer, bytes) == 0 ? memory : nullptr;
}

void release_to_heap(void* /*user*/, void* memory) {
  std::free(memory);
}

constexpr ingot_allocator kHeap = {allocate_from_heap, release_to_heap, nullptr};

#endif

}  // namespace

Status parse_device(const char* name, ingot_device& device) {
  if (std::strcmp(name, "cpu") == 0 || std::strcmp(name, "cuda") == 0) {
    device = {name[1] == 'p' ? INGOT_CPU : INGOT_CUDA, 0};
    return {};
  }
  if (std::strncmp(name, "cuda:", 5) == 0) {
    const size_t digits = std::strspn(name + 5, "0123456789");
    if (digits > 0 && digits < 5 && name[5 + digits] == '\0') {
      device = {INGOT_CUDA, static_cast<int32_t>(std::strtol(name + 5, nullptr, 10))};
      return {};
    }
  }
  return fail(INGOT_INVALID_ARGUMENT, "device: expected cpu, cuda or cuda:N, got '%s'", name);
}

Status Model::create(const ingot_load_options& options, ModelPtr& model) {
  const ingot_allocator& allocator = options.allocator != nullptr ? *options.allocator : kHeap;
  if (allocator.allocate == nullptr || allocator.release == nullptr) {
    return fail(INGOT_INVALID_ARGUMENT,
                "options: expected an allocator with `allocate` and `release`");
  }
  void* memory = allocator.allocate(allocator.user, sizeof(Model), alignof(Model));
  if (memory == nullptr) return fail(INGOT_OUT_OF_MEMORY, "out of memory: could not make a model");
  model.reset(new (memory) Model(allocator));
  return {};
}

ModelPtr Model::share() {
  references_.fetch_add(1, std::memory_order_relaxed);
  return ModelPtr(this);
}

void ReleaseModel::operator()(Model* model) const {
  if (model->references_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  const ingot_allocator allocator = model->allocator_;
  model->~Model();
  allocator.release(allocator.user, model);
}

Status Model::open_file(const char* path) {
  INGOT_TRY(mapping_.open(path));
  const Status status = open_memory(mapping_.bytes());
  return status.ok() ? status : fail(status.code(), "'%s': %s", path, status.message());
}

Status Model::allocate_file(size_t bytes, std::span<std::byte>& file) {
  INGOT_TRY(own_bytes_.allocate(allocator_, bytes, kBufferAlignment));
  file = {own_bytes_.data(), bytes};
  return {};
}

Status Model::open_memory(Bytes file) {
  bytes_ = file;
  if (!file.empty() && reinterpret_cast<uintptr_t>(file.data()) % kLeastFileAlignment != 0) {
    std::span<std::byte> copy;
    INGOT_TRY(allocate_file(file.size(), copy));
    std::memcpy(copy.data(), file.data(), file.size());
    bytes_ = copy;
  }
  Bytes metadata;
  INGOT_TRY(format::find_metadata(bytes_, metadata));
  INGOT_TRY(read_metadata(metadata));
  return read_sections();
}

Status Model::open_parts(Bytes metadata, std::span<const Bytes> sections) {
  INGOT_TRY(read_metadata(metadata));
  for (size_t index = 0; index < sections_.size(); ++index) sections_[index] = sections[index];
  return {};
}

Status Model::read_metadata(Bytes metadata) {
  INGOT_TRY(format::verify_metadata(metadata));
  file_ = fb::GetFile(metadata.data());
  engine_table_ = file_->engines()->Get(0);
  device_ = {engine_table_->device(), 0};
  return sections_.allocate(allocator_, file_->sections()->size());
}

Status Model::read_sections() {
  const auto sections = format::items(file_->sections());
  for (size_t index = 0; index < sections.size(); ++index) {
    const fb::Section& section = sections[index];
    if (section.offset() % kBufferAlignment != 0 || section.offset() > bytes_.size() ||
        section.bytes() > bytes_.size() - section.offset()) {
      return fail(INGOT_BAD_FILE, "the file is damaged: section %zu lies outside it", index);
    }
    sections_[index] = bytes_.subspan(section.offset(), section.bytes());
    if (format::checksum(sections_[index]) != section.checksum()) {
      return fail(INGOT_BAD_FILE,
                  "the file is damaged: section %zu, at byte %" PRIu64 ", fails its checksum",
                  index, section.offset());
    }
    // Calls may only ever read a few rows of a large table, such as one of embeddings.
    constexpr uint64_t kLargeBytes = 16 << 20;
    if (section.bytes() >= kLargeBytes) evict(sections_[index]);
  }
  return {};
}

Status Model::find_handlers(std::span<const ingot_host_handler> handlers) {
  const auto& operators = *engine_table_->host_operators();
  INGOT_TRY(handlers_.allocate(allocator_, operators.size()));
  Text missing;
  for (uint32_t index = 0; index < operators.size(); ++index) {
    const char* name = operators.Get(index)->c_str();
    handlers_[index] = {};
    for (const ingot_host_handler& handler : handlers) {
      if (handler.supports == nullptr || handler.supports(handler.user, name) == 0) continue;
      handlers_[index] = handler;
      break;
    }
    if (handlers_[index].run == nullptr) missing.add("%s%s", missing.empty() ? "" : ", ", name);
  }
  if (missing.empty()) return {};
  return fail(INGOT_UNSUPPORTED,
              "the model leaves operators to its host, and no handler runs these: %s. Load it from "
              "Python with PyTorch installed, or pass handlers in ingot_load_options",
              missing.c_str());
}

Status Model::no_engine(const char* reason) const {
  Text wanted;
  Text held;
  for (const fb::Engine* engine : *file_->engines()) {
    held.add("%s%s", held.empty() ? "" : ", ", engine->target()->c_str());
  }
  return fail(INGOT_NO_ENGINE, "the file was built for %s, and has no engine that runs on %s%s%s",
              held.c_str(), wanted.add_device(device_).c_str(), reason[0] != '\0' ? ": " : "",
              reason);
}

void Model::warn_if_rebuilt() const {
  if (!is_rebuilt_) return;
  log(INGOT_LOG_WARNING,
      "the model was rebuilt for this host when it was loaded, so what is made from it lacks the "
      "engines of its file");
}

Status Model::load_engine(const ingot_load_options& options) {
  if (options.device != nullptr && options.device[0] != '\0') {
    if (std::strcmp(options.device, "none") == 0) return {};
    INGOT_TRY(parse_device(options.device, device_));
  }
  if (options.threads < 0) {
    return fail(INGOT_INVALID_ARGUMENT, "threads: expected 0 or more, got %" PRId32,
                options.threads);
  }
  const EngineOptions engine_options = {&allocator_, device_.index,
                                        options.threads > 0 ? options.threads : file_->threads()};
  const auto kind = static_cast<ingot_device_kind>(device_.kind);
  Status status;
  for (const fb::Engine* table : *file_->engines()) {
    if (table->device() != device_.kind) continue;
    engine_table_ = table;
    INGOT_TRY(find_handlers({options.handlers, options.handler_count}));
    status = load_device_engine(kind, EngineView(this, table), engine_options, engine_);
    if (status.ok()) return status;
    engine_.reset();
    if (status.code() != INGOT_NO_ENGINE) return status;
  }
  return no_engine(status.ok() ? "" : status.message());
}

}  // namespace ingot

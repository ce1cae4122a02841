// An .ingot file whose checksums are right whatever it holds: loaded, read as a graph, and run.
#include <cstring>
#include <memory>
#include <random>
#include <vector>

#include "compiler/api/guarded.h"
#include "compiler/plan/portable_graph.h"
#include "format/metadata.h"
#include "format/verify.h"
#include "fuzz.h"
#include "runtime/c_api.h"

namespace {

using namespace ingot;
using format::Bytes;
using format::items;

constexpr size_t kMostBytes = size_t{16} << 20;
constexpr int64_t kMostElements = 1 << 14;

void* allocate(void* /*user*/, size_t bytes, size_t alignment) {
  void* memory = nullptr;
  if (bytes > kMostBytes) return nullptr;
  return posix_memalign(&memory, std::max(alignment, sizeof memory), bytes) == 0 ? memory : nullptr;
}

constexpr ingot_allocator kAllocator = {allocate, [](void*, void* memory) { std::free(memory); }};
constexpr ingot_host_handler kHandler = {
    [](void*, const char*) { return 1; },
    [](void*, const ingot_host_call* call) -> const char* {
      if (call->output_count > call->input_count) return "more results than arguments";
      return call->deliver(call, call->inputs) == nullptr ? nullptr : "refused";
    }};
constexpr ingot_load_options kOptions = {sizeof kOptions, "cpu", 1, 1, &kAllocator, &kHandler, 1};

// Each in a block of its own, so that the sanitizer sees a read past its end.
class Parts {
 public:
  Bytes add(Bytes bytes) {
    void* copy =
        blocks_.emplace_back(allocate(nullptr, bytes.size(), kBufferAlignment), std::free).get();
    fuzz::require(copy != nullptr, "memory for a section");
    if (!bytes.empty()) std::memcpy(copy, bytes.data(), bytes.size());
    return {static_cast<std::byte*>(copy), bytes.size()};
  }

 private:
  std::vector<std::unique_ptr<void, void (*)(void*)>> blocks_;
};

Bytes metadata_of(Bytes file) {
  format::Header header;
  if (file.size() < sizeof header) return {};
  std::memcpy(&header, file.data(), sizeof header);
  if (header.metadata_offset < sizeof header || header.metadata_offset > file.size()) return {};
  return file.subspan(header.metadata_offset);
}

void load_whole(Bytes file) {
  std::vector<std::byte> copy(file.begin(), file.end());
  if (copy.size() >= sizeof(format::Header)) {
    auto* header = reinterpret_cast<format::Header*>(copy.data());
    header->metadata_checksum = format::checksum(metadata_of(file));
    header->header_checksum =
        format::checksum({copy.data(), offsetof(format::Header, header_checksum)});
  }
  ModelPtr model;
  if (Model::create(kOptions, model).ok()) static_cast<void>(model->open_memory(copy));
}

// A sound file may loop for ever, or read a broadcast tensor for years.
bool ends_soon(const Model& model, const std::vector<ingot_tensor>& inputs) {
  const auto& plans = *model.engine_table().plans();
  for (uint32_t index = 0; index < plans.size(); ++index) {
    const fb::Plan& plan = *plans.Get(index);
    for (uint32_t at = 0; at < plan.steps()->size(); ++at) {
      const fb::Step& step = *plan.steps()->Get(at);
      if (step.kind() >= fb::StepKind::Jump && step.target() <= at) return false;
    }
    Binding binding;
    if (plan.inputs()->size() != inputs.size() || !binding.create(model, index).ok()) continue;
    if (!binding.measure_inputs(inputs).ok()) continue;
    for (const fb::Tensor* tensor : *plan.tensors()) {
      double count = 1;
      for (const uint32_t size : items(tensor->shape()))
        count *= std::max<int64_t>(binding.sizes()[size], 1);
      if (count > kMostElements) return false;
    }
  }
  return true;
}

void call(Model& model, Session& session, size_t method, bool is_least) {
  const auto* handle = reinterpret_cast<const ingot_model*>(&model);
  ingot_method_info counts;
  fuzz::require(ingot_model_method_info(handle, method, &counts) == nullptr, "a method");
  std::vector<ingot_tensor> inputs(counts.input_count);
  std::vector<std::vector<uint8_t>> memory;
  for (size_t index = 0; index < inputs.size(); ++index) {
    ingot_tensor_info info;
    fuzz::require(ingot_model_input_info(handle, method, index, &info) == nullptr, "an input");
    ingot_tensor& input = inputs[index] = {nullptr, {INGOT_CPU, 0}, info.dtype, info.rank};
    int64_t count = 1;
    for (int axis = info.rank; axis-- > 0;) {
      const int64_t size = input.shape[axis] = (is_least ? info.min_shape : info.opt_shape)[axis];
      if (size < 0 || size > kMostElements / count) return;
      input.strides[axis] = count;
      count *= std::max<int64_t>(size, 1);
    }
    // As floats these are about 0.75; as indices they are out of range unless they are zero.
    const auto dtype = static_cast<DType>(info.dtype);
    input.data = memory.emplace_back(count * size_of(dtype), is_float(dtype) ? 0x3f : 0).data();
  }
  ingot_memory_info predicted = {sizeof predicted};
  ingot_model_predict_memory(handle, method, inputs.data(), inputs.size(), &predicted);
  std::vector<ingot_tensor> outputs(counts.output_count);
  if (ends_soon(model, inputs)) static_cast<void>(session.run(method, inputs, outputs, nullptr));
}

void run(Model& model) {
  const auto* handle = reinterpret_cast<const ingot_model*>(&model);
  for (size_t test = 0, method = 0; test < ingot_model_test_count(handle); ++test) {
    ingot_model_test_inputs(handle, test, &method, nullptr, 0);
  }
  SessionPtr session;
  if (!model.load_engine(kOptions).ok() || !Session::create(model, false, session).ok()) return;
  for (size_t method = 0; method < ingot_model_method_count(handle); ++method) {
    for (const bool is_least : {false, true}) call(model, *session, method, is_least);
  }
}

void load_parts(Bytes file) {
  Parts parts;
  const Bytes metadata = parts.add(metadata_of(file));
  if (!format::verify_metadata(metadata).ok()) return;
  std::vector<Bytes> sections;
  for (const fb::Section& section : items(fb::GetFile(metadata.data())->sections())) {
    if (section.offset() > file.size() || section.bytes() > file.size() - section.offset()) return;
    sections.push_back(parts.add(file.subspan(section.offset(), section.bytes())));
  }
  ModelPtr model;
  if (!Model::create(kOptions, model).ok() || !model->open_parts(metadata, sections).ok()) return;
  static_cast<void>(guarded([&] { read_portable_graph(*model); }));
  run(*model);
}

// Most of a file is weights, which any bytes suit.
Bytes choose_part(Bytes file, unsigned choice) {
  const Bytes metadata = metadata_of(file);
  if (choice == 0 || metadata.empty()) return file;
  if (choice == 1) return file.first(sizeof(format::Header));
  if (choice > 4 || reinterpret_cast<uintptr_t>(metadata.data()) % 8 != 0) return metadata;
  if (!format::verify_metadata(metadata).ok()) return metadata;
  const fb::File& table = *fb::GetFile(metadata.data());
  const fb::Section& graph = items(table.sections()).empty()
                                 ? fb::Section()
                                 : items(table.sections())[table.graph().value_or(0)];
  if (graph.offset() > file.size() || graph.bytes() > file.size() - graph.offset()) return metadata;
  return file.subspan(graph.offset(), graph.bytes());
}

}  // namespace

// Under a sanitizer Highway checks its arguments, and calls its library, which Ingot does not link.
namespace hwy {
// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage)
void Abort(const char* file, int line, const char* /*format*/, ...) {
  std::fprintf(stderr, "expected the assertion at %s:%d to hold\n", file, line);
  std::abort();
}
}  // namespace hwy

// Changes a file in place, since moving its bytes would only break every offset.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  const Bytes part = choose_part(std::as_bytes(std::span(data, size)), random() % 16);
  if (part.size() < 16 || random() % 64 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const auto pick_word = [&] {
    return const_cast<std::byte*>(part.data()) + random() % (part.size() / 4 - 2) * 4;
  };
  std::byte* place = pick_word();
  uint32_t word = 0;
  std::memcpy(&word, place, sizeof word);
  switch (random() % 6) {
    case 0: ++word; break;
    case 1: --word; break;
    case 2: word = random() % 16; break;
    case 3: std::memcpy(&word, pick_word(), sizeof word); break;
    case 4: word ^= 1U << random() % 32; break;
    default: LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(place), 8, 8); return size;
  }
  std::memcpy(place, &word, sizeof word);
  return size;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes file = std::as_bytes(std::span(data, size));
  load_whole(file);
  load_parts(file);
  return 0;
}

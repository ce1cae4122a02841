// The runtime core and nothing else, for its size gate. It loads a file, checking all of it, and
// runs a plan whose operators are its own, in memory that is its own. It prints the result.
#include <cstdio>
#include <cstring>

#include "ingot/runtime.h"
#include "runtime/device.h"

namespace {

alignas(256) std::byte file[1 << 20];
alignas(256) std::byte pool[1 << 20];
size_t pool_used = 0;

void* allocate(void* /*user*/, size_t bytes, size_t alignment) {
  const size_t start = (pool_used + alignment - 1) / alignment * alignment;
  if (start > sizeof pool || bytes > sizeof pool - start) return nullptr;
  pool_used = start + bytes;
  return pool + start;
}

void release(void* /*user*/, void* /*memory*/) {}

int supports(void* /*user*/, const char* name) {
  return std::strcmp(name, "aten.flip.default") == 0 ? 1 : 0;
}

const char* flip(void* /*user*/, const ingot_host_call* call) {
  ingot_tensor result = call->inputs[0];
  result.data = static_cast<float*>(result.data) + (result.shape[0] - 1) * result.strides[0];
  result.strides[0] = -result.strides[0];
  call->deliver(call, &result);
  return nullptr;
}

}  // namespace

// A back end with no kernels. The linker takes it in place of the library's.
namespace ingot::cpu {
namespace {

class NoKernels final : public Executor {
 public:
  explicit NoKernels(const EngineView& view) : view_(view) {}

  Status begin_call(void* /*stream*/) override { return {}; }
  Status end_call() override { return {}; }
  Status synchronize() override { return {}; }

  // The test's plan has one such step, which copies the host's result to the output.
  Status run_region(const Frame& frame, uint32_t first, uint32_t /*end*/) override {
    const StepView step = view_.plan(frame.plan).step(first);
    return copy(frame.tensors[step.inputs()[0]], frame.tensors[step.outputs()[0]]);
  }

  Status allocate(size_t bytes, void** memory) override {
    *memory = ::allocate(nullptr, bytes, kBufferAlignment);
    return *memory != nullptr ? Status() : fail(INGOT_OUT_OF_MEMORY, "out of memory");
  }

  void release(void* /*memory*/) override {}

  Status copy(const TensorView& from, const TensorView& to) override {
    for (int64_t index = 0; index < from.element_count(); ++index) {
      std::memcpy(element(to, index), element(from, index), size_of(from.dtype));
    }
    return {};
  }

  Status upload(const void* host, void* device, size_t bytes) override {
    std::memcpy(device, host, bytes);
    return {};
  }

  Status download(const void* device, void* host, size_t bytes) override {
    return upload(device, host, bytes);
  }

 private:
  static std::byte* element(const TensorView& view, int64_t index) {
    int64_t offset = 0;
    for (int axis = view.rank - 1; axis >= 0; index /= view.shape[axis--]) {
      offset += index % view.shape[axis] * view.strides[axis];
    }
    return static_cast<std::byte*>(view.data) + offset * size_of(view.dtype);
  }

  const EngineView& view_;
};

class PlainEngine final : public Engine {
 public:
  PlainEngine(const EngineView& view, const ingot_allocator& allocator)
      : view_(view), allocator_(allocator) {}

  const void* constant_address(uint32_t index) const override {
    return view_.constant(index).data();
  }
  uint64_t weight_bytes() const override { return 0; }
  Status create_executor(bool /*deferred_checks*/, Owned<Executor>& executor) const override {
    return executor.emplace<NoKernels>(allocator_, view_);
  }

 private:
  EngineView view_;
  const ingot_allocator& allocator_;
};

}  // namespace

Status load_engine(const EngineView& view, const EngineOptions& options, Owned<Engine>& engine) {
  return engine.emplace<PlainEngine>(*options.allocator, view, *options.allocator);
}

}  // namespace ingot::cpu

int main() {
  static const ingot_allocator kAllocator = {allocate, release, nullptr};
  static const ingot_host_handler kHandler = {supports, flip, nullptr};
  const ingot_load_options options = {.struct_size = sizeof options,
                                      .allocator = &kAllocator,
                                      .handlers = &kHandler,
                                      .handler_count = 1};
  float values[] = {1, 2, 3};
  const ingot_tensor input = {values, {INGOT_CPU, 0}, INGOT_FLOAT32, 1, {3}, {1}};
  ingot_tensor output = {};
  ingot_model* model = nullptr;
  ingot_session* session = nullptr;

  const size_t bytes = std::fread(file, 1, sizeof file, stdin);
  ingot_status status = ingot_model_load_memory(file, bytes, &options, &model);
  if (status == nullptr) status = ingot_session_create(model, nullptr, &session);
  if (status == nullptr) status = ingot_session_run(session, 0, &input, 1, &output, 1, nullptr);
  if (status == nullptr) {
    const auto* result = static_cast<const float*>(output.data);
    std::printf("%g %g %g\n", result[0], result[1], result[2]);
  } else {
    std::puts(status->message);
  }
  ingot_session_release(session);
  ingot_model_release(model);
  return status != nullptr ? 1 : 0;
}

#include "backends/cuda/compile/tuner/bench.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/log.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

constexpr size_t kSlabBytes = size_t{256} << 20;
constexpr unsigned kThreads = 256;
constexpr int kBlocksPerMultiprocessor = 8;
constexpr size_t kReadWordBytes = 16;
constexpr size_t kFillerInL2s = 2;
constexpr std::chrono::seconds kPatience{5};
constexpr std::chrono::microseconds kLongestSpin{500};
constexpr std::chrono::microseconds kPollInterval{100};

constexpr ingot_allocator kHostAllocator = {
    [](void* /*user*/, size_t bytes, size_t alignment) {
      return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
    },
    [](void* /*user*/, void* memory) { std::free(memory); }, nullptr};

void require(CUresult result, const char* doing) {
  raise_if_failed(check(result, doing));
}

}  // namespace

Bench::Bench(const Device& device, KernelCompiler& compiler)
    : device_(device),
      is_sanitized_(std::getenv("INGOT_CUDA_SANITIZE") != nullptr),
      launcher_(device, kHostAllocator),
      turn_(device, !is_sanitized_) {
  raise_if_failed(launcher_.start());
  const ConstantPtr cubin = compiler.cubin(kSource);
  raise_if_failed(code_.load(device, {cubin->data(), cubin->byte_count()}));
  comparison_ = reinterpret_cast<Comparison*>(allocate(sizeof(Comparison)));
  filler_ = allocate(kFillerInL2s * device.l2_bytes);
  poison(filler_, kFillerInL2s * device.l2_bytes);
}

void Bench::add_slab(size_t bytes) {
  Slab& slab = slabs_.emplace_back();
  raise_if_failed(allocate_on_device(bytes, "timing kernels", slab.memory.receive()));
  slab.bytes = bytes;
}

void Bench::release_to(Mark mark) {
  top_ = mark;
  if (is_sanitized_) slabs_.resize(mark.slab);
}

std::byte* Bench::allocate(size_t bytes) {
  if (is_sanitized_) {
    add_slab(bytes);
    top_ = {slabs_.size(), 0};
    return static_cast<std::byte*>(to_pointer(slabs_.back().memory.get()));
  }
  bytes = (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
  while (top_.slab < slabs_.size() && top_.used + bytes > slabs_[top_.slab].bytes) {
    if (top_.used == 0) {  // this slab and those after it are unused: make way for a larger one
      finish("the tuner's earlier work");
      slabs_.resize(top_.slab);
    } else {
      top_ = {top_.slab + 1, 0};
    }
  }
  if (top_.slab == slabs_.size()) add_slab(std::max(bytes, kSlabBytes));
  top_.used += bytes;
  return static_cast<std::byte*>(to_pointer(slabs_[top_.slab].memory.get() + top_.used - bytes));
}

void Bench::run(TuningJob job) {
  if (job.count <= 0) return;
  job.comparison = comparison_;
  const auto blocks = static_cast<unsigned>(std::min<int64_t>(
      (job.count - 1) / kThreads + 1, kBlocksPerMultiprocessor * device_.multiprocessors));
  const CUlaunchConfig config = {blocks, 1, 1, kThreads, 1, 1, 0, stream(), nullptr, 0};
  void* arguments[] = {&job};
  require(driver().launch_kernel(&config, code_.function(), arguments, nullptr),
          "launch the tuner's kernel");
}

void Bench::poison(void* memory, size_t bytes) const {
  if (bytes != 0) require(driver().fill(to_address(memory), 0xff, bytes, stream()), "fill memory");
}

void Bench::upload(const void* host, void* memory, size_t bytes) const {
  if (bytes == 0) return;
  require(driver().copy_to_device(to_address(memory), host, bytes, stream()), "upload a constant");
}

void Bench::copy(const void* from, void* to, size_t bytes) const {
  if (bytes == 0) return;
  require(driver().copy_on_device(to_address(to), to_address(from), bytes, stream()), "copy");
}

void Bench::pull_into_l2(const void* memory, size_t bytes) {
  run({.task = TuningJob::kRead,
       .data = const_cast<void*>(memory),
       .count = static_cast<int64_t>(bytes / kReadWordBytes)});
}

void Bench::evict_l2() {
  pull_into_l2(filler_, kFillerInL2s * device_.l2_bytes);
}

void Bench::finish(const std::string& what) const {
  const auto start = std::chrono::steady_clock::now();
  while (driver().query_stream(stream()) == CUDA_ERROR_NOT_READY) {
    const auto waited = std::chrono::steady_clock::now() - start;
    // Another process may have the GPU, and the compiler's threads can use this core meanwhile.
    if (waited > kLongestSpin) std::this_thread::sleep_for(kPollInterval);
    if (waited < kPatience) continue;
    log(INGOT_LOG_WARNING, "the GPU has not finished %s after %d seconds", what.c_str(),
        static_cast<int>(kPatience.count()));
    break;
  }
  require(driver().synchronize_stream(stream()), ("finish " + what).c_str());
}

Comparison Bench::compare(TuningJob job) {
  require(driver().fill(to_address(comparison_), 0, sizeof(Comparison), stream()), "fill memory");
  for (const TuningJob::Task task : {TuningJob::kMeasure, TuningJob::kCompare}) {
    job.task = task;
    run(job);
  }
  Comparison result = {};
  download(comparison_, &result, sizeof result);
  return result;
}

void Bench::download(const void* memory, void* host, size_t bytes) const {
  require(driver().copy_to_host(host, to_address(memory), bytes, stream()), "read a result");
  finish("a comparison");
}

}  // namespace ingot::cuda

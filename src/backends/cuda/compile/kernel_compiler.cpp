#include "backends/cuda/compile/kernel_compiler.h"

#include <sched.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "backends/cuda/compile/nvrtc.h"
#include "compiler/cache/disk_cache.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

size_t available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

struct Job {
  const std::string* source = nullptr;
  bool is_started = false;
  bool is_done = false;
  ConstantPtr cubin;
  std::exception_ptr failure;
};

}  // namespace

class KernelCompiler::Pool {
 public:
  Pool(int architecture, const CompileOptions& options)
      : architecture_(architecture), cache_(options, "cubins") {}

  ~Pool() {
    {
      const std::lock_guard lock(mutex_);
      is_closing_ = true;
    }
    changed_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  void request(const std::string& source) {
    const std::lock_guard lock(mutex_);
    if (jobs_.contains(source)) return;
    queue_.push_back(&job_for(source));
    if (workers_.size() < core_count_) workers_.emplace_back([this] { work(); });
    changed_.notify_all();
  }

  ConstantPtr wait(const std::string& source) {
    std::unique_lock lock(mutex_);
    Job& job = job_for(source);
    run(job, lock);
    changed_.wait(lock, [&] { return job.is_done; });
    if (job.failure) std::rethrow_exception(job.failure);
    return job.cubin;
  }

 private:
  Job& job_for(const std::string& source) {
    auto& [text, job] = *jobs_.try_emplace(source).first;
    if (job.source == nullptr) job.source = &text;
    return job;
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return is_closing_ || !queue_.empty(); });
      if (is_closing_) return;
      Job& job = *queue_.front();
      queue_.pop_front();
      run(job, lock);
    }
  }

  void run(Job& job, std::unique_lock<std::mutex>& lock) {
    if (std::exchange(job.is_started, true)) return;
    lock.unlock();
    try {
      const std::string bytes = fetch_or_compile(*job.source);
      job.cubin = copy_constant(DType::kUInt8, {static_cast<int64_t>(bytes.size())}, bytes.data());
    } catch (...) {
      job.failure = std::current_exception();
    }
    lock.lock();
    job.is_done = true;
    changed_.notify_all();
  }

  std::string fetch_or_compile(const std::string& source) {
    if (is_dumping_) return compile_cubin(source, architecture_);
    const std::string key =
        fmt::format("sm_{} {}\n{}", architecture_, toolchain_identity(), source);
    if (std::optional<std::string> cached = cache_.get(key)) return std::move(*cached);
    std::string bytes = compile_cubin(source, architecture_);
    cache_.put(key, bytes);
    return bytes;
  }

  const int architecture_;
  const size_t core_count_ = available_cores();
  const bool is_dumping_ = std::getenv("INGOT_DUMP_KERNELS") != nullptr;
  DiskCache cache_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::unordered_map<std::string, Job> jobs_;
  std::deque<Job*> queue_;
  std::vector<std::thread> workers_;
  bool is_closing_ = false;
};

KernelCompiler::KernelCompiler(int architecture, const CompileOptions& options)
    : pool_(std::make_unique<Pool>(architecture, options)) {}

KernelCompiler::~KernelCompiler() = default;

void KernelCompiler::request(const std::string& source) {
  pool_->request(source);
}

ConstantPtr KernelCompiler::cubin(const std::string& source) {
  return pool_->wait(source);
}

}  // namespace ingot::cuda

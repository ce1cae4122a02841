#include "backends/cpu/run/thread_pool.h"

#include <atomic>
#include <csignal>

#include <pthread.h>
#include <sched.h>

#include "base/clock.h"

namespace ingot::cpu {
namespace {

// Two cache lines, which processors fetch in pairs.
constexpr size_t kApart = 128;

// A waiting thread keeps its core at first, then offers it to others, and at last sleeps. The gaps
// within a call are shorter than this, and a host's own threads soon get the cores back.
constexpr int64_t kSpinNanoseconds = 50'000;
constexpr int64_t kAwakeNanoseconds = 500'000;

constexpr int64_t kMostTasksInJob = INT32_MAX;

// Changes in the child of a fork, where no other thread survives. Never zero.
uint32_t process_generation() {
  static std::atomic<uint32_t> generation{1};
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Gives false if the time runs out first.
template <typename Condition>
bool wait_awake(int64_t nanoseconds, const Condition& holds) {
  constexpr int kSpinsBetweenClocks = 64;
  int64_t start = 0;
  while (true) {
    for (int spin = 0; spin < kSpinsBetweenClocks; ++spin) {
      if (holds()) return true;
      relax();
    }
    const int64_t now = nanoseconds_now();
    if (start == 0) start = now;
    if (now - start > nanoseconds) return false;
    if (now - start > kSpinNanoseconds) sched_yield();
  }
}

// A thread's unclaimed tasks. It takes them from the front, and others from the back.
class Share {
 public:
  void assign(uint64_t begin, uint64_t end) {
    range_.store(begin | end << 32, std::memory_order_relaxed);
  }

  // Gives a negative number when none is left.
  int64_t claim(bool from_front) {
    uint64_t range = range_.load(std::memory_order_relaxed);
    while (true) {
      const auto begin = static_cast<uint32_t>(range);
      const auto end = static_cast<uint32_t>(range >> 32);
      if (begin == end) return -1;
      const uint64_t rest = from_front ? range + 1 : range - (uint64_t{1} << 32);
      if (range_.compare_exchange_weak(range, rest, std::memory_order_relaxed)) {
        return from_front ? begin : end - 1;
      }
    }
  }

 private:
  std::atomic<uint64_t> range_{0};
};

}  // namespace

// Runs one job at a time. The caller opens it, works until no task is unclaimed, closes it, and
// waits only for workers that are inside. So a worker that is asleep or has no core delays nobody.
class ThreadPool::Crew {
 public:
  ~Crew() {
    if (generation_ != process_generation()) return;
    stopping_ = true;
    open_job();
    for (int thread = 1; thread <= worker_count_; ++thread) {
      pthread_join(members_[thread].handle, nullptr);
    }
  }

  Status allocate(const ingot_allocator& allocator, int thread_count) {
    return members_.allocate(allocator, thread_count);
  }

  // Gives false, having done nothing, if the workers are busy for another caller.
  bool try_run(int64_t count, const void* context, TaskFunction function) {
    const uint32_t generation = process_generation();
    // A holder from before a fork no longer exists.
    if (holder_.exchange(generation, std::memory_order_acquire) == generation) return false;
    if (generation_ != generation) start_workers(generation);

    context_ = context;
    function_ = function;
    const int64_t threads = worker_count_ + 1;
    for (int thread = 0; thread < threads; ++thread) {
      members_[thread].share.assign((count * thread + threads - 1) / threads,
                                    (count * (thread + 1) + threads - 1) / threads);
    }
    open_job();
    work(0);
    close_job();

    holder_.store(0, std::memory_order_release);
    return true;
  }

 private:
  struct alignas(kApart) Member {
    Share share;
    std::atomic<bool> is_inside{false};
    Crew* crew = nullptr;
    pthread_t handle = {};
  };

  static bool is_open(uint64_t job) { return job % 2 == 1; }

  // Carries on with fewer if the system refuses a thread.
  void start_workers(uint32_t generation) {
    generation_ = generation;
    pthread_mutex_init(&mutex_, nullptr);
    pthread_cond_init(&job_opened_, nullptr);
    sleeper_count_ = 0;
    job_ = 0;

    // Workers inherit the mask, which leaves the host's signals to its own threads.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (worker_count_ = 0; worker_count_ + 1 < members_.size(); ++worker_count_) {
      Member& member = members_[worker_count_ + 1];
      member.crew = this;
      member.is_inside = false;
      if (pthread_create(&member.handle, nullptr, run_worker, &member) != 0) break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  void open_job() {
    ++job_;
    if (sleeper_count_ == 0) return;
    pthread_mutex_lock(&mutex_);
    pthread_mutex_unlock(&mutex_);
    pthread_cond_broadcast(&job_opened_);
  }

  void close_job() {
    ++job_;
    for (int thread = 1; thread <= worker_count_; ++thread) {
      wait_awake(INT64_MAX, [&] { return !members_[thread].is_inside; });
    }
  }

  void work(int thread) {
    const int threads = worker_count_ + 1;
    for (int distance = 0; distance < threads; ++distance) {
      Share& share = members_[(thread + distance) % threads].share;
      for (int64_t task; (task = share.claim(distance == 0)) >= 0;) {
        function_(context_, task, thread);
      }
    }
  }

  // Gives the state of `job_` once it is no longer `seen`.
  uint64_t await_change(uint64_t seen) {
    if (!wait_awake(kAwakeNanoseconds, [&] { return job_ != seen; })) {
      pthread_mutex_lock(&mutex_);
      ++sleeper_count_;
      while (job_ == seen) pthread_cond_wait(&job_opened_, &mutex_);
      --sleeper_count_;
      pthread_mutex_unlock(&mutex_);
    }
    return job_;
  }

  static void* run_worker(void* argument) {
    Member& member = *static_cast<Member*>(argument);
    Crew& crew = *member.crew;
    for (uint64_t job = crew.await_change(0); !crew.stopping_; job = crew.await_change(job)) {
      if (!is_open(job)) continue;
      // Either the caller sees this flag and waits, or this thread sees that the job has closed.
      member.is_inside = true;
      if (crew.job_ == job && !crew.stopping_) {
        crew.work(static_cast<int>(&member - crew.members_.data()));
      }
      member.is_inside.store(false, std::memory_order_release);
    }
    return nullptr;
  }

  // What workers read. `job_` counts openings and closings.
  alignas(kApart) std::atomic<uint64_t> job_{0};
  std::atomic<bool> stopping_{false};
  const void* context_ = nullptr;
  TaskFunction function_ = nullptr;
  int worker_count_ = 0;
  Array<Member> members_;

  alignas(kApart) std::atomic<uint32_t> holder_{0};  // the generation of a caller at work, or zero
  uint32_t generation_ = 0;                          // in which the workers started
  std::atomic<int> sleeper_count_{0};
  pthread_mutex_t mutex_ = {};
  pthread_cond_t job_opened_ = {};
};

ThreadPool::ThreadPool() = default;
ThreadPool::~ThreadPool() = default;

Status ThreadPool::initialize(const ingot_allocator& allocator, int thread_count) {
  thread_count_ = std::max(thread_count, 1);
  crew_.reset();
  if (thread_count_ == 1) return {};
  INGOT_TRY(crew_.emplace(allocator));
  return crew_->allocate(allocator, thread_count_);
}

void ThreadPool::dispatch(int64_t count, const void* context, TaskFunction function) {
  const bool can_share = crew_.get() != nullptr && count > 1 && count <= kMostTasksInJob;
  if (can_share && crew_->try_run(count, context, function)) return;
  for (int64_t task = 0; task < count; ++task) function(context, task, 0);
}

}  // namespace ingot::cpu

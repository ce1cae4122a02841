#include "backends/cpu/run/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "backends/cpu/run/isa.h"

namespace ingot::cpu {
namespace {

constexpr int kThreads = 4;
constexpr ingot_allocator kAllocator = {
    [](void*, size_t bytes, size_t) { return std::aligned_alloc(256, (bytes + 255) / 256 * 256); },
    [](void*, void* memory) { std::free(memory); }, nullptr};

// Sets an environment variable, or unsets it, for a while.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  ~ScopedVariable() { setenv(name_, old_.c_str(), 1); }

 private:
  const char* name_;
  std::string old_;
};

class ThreadPoolTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(pool_.initialize(kAllocator, kThreads).ok()); }

  // Also checks that no two tasks are given one thread number at the same time.
  bool runs_each_task_once(int64_t count) {
    std::vector<int> runs(count);
    std::atomic<int> users[kThreads] = {};
    pool_.for_each(count, [&](int64_t task, int thread) {
      runs[task] += ++users[thread];
      --users[thread];
    });
    return runs == std::vector<int>(count, 1);
  }

  // Finishes only if every thread joins in.
  void meet() {
    std::atomic<int> arrived = 0;
    pool_.for_each(kThreads, [&](int64_t, int) {
      for (++arrived; arrived < kThreads;) sched_yield();
    });
  }

  ThreadPool pool_;
};

TEST_F(ThreadPoolTest, RunsEachTaskOnce) {
  for (int round = 0; round < 5000; ++round) ASSERT_TRUE(runs_each_task_once(round % 67));
}

TEST_F(ThreadPoolTest, WakesWorkersThatSleep) {
  for (int round = 0; round < 3; ++round) {
    meet();
    usleep(5000);
  }
  EXPECT_TRUE(runs_each_task_once(100));
}

TEST_F(ThreadPoolTest, OthersTakeOverTheShareOfAThreadThatIsHeldUp) {
  std::atomic<int> done = 0;
  pool_.for_each(100, [&](int64_t task, int) {
    while (task == 0 && done < 99) sched_yield();
    ++done;
  });
  EXPECT_EQ(done, 100);
}

TEST_F(ThreadPoolTest, ServesCallersAtOnce) {
  std::atomic<int> failures = 0;
  const auto call = [&] {
    for (int round = 0; round < 2000; ++round) failures += runs_each_task_once(50) ? 0 : 1;
  };
  std::thread callers[] = {std::thread(call), std::thread(call), std::thread(call)};
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(failures, 0);
}

TEST_F(ThreadPoolTest, SurvivesAForkInTheMiddleOfAJob) {
  std::atomic<bool> has_started = false;
  std::atomic<bool> has_forked = false;
  std::thread caller([&] {
    pool_.for_each(2, [&](int64_t, int) {
      for (has_started = true; !has_forked;) sched_yield();
    });
  });
  while (!has_started) sched_yield();
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    meet();
    _exit(runs_each_task_once(100) && pool_.initialize(kAllocator, 1).ok() ? 0 : 1);
  }
  has_forked = true;
  caller.join();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadCount, FollowsTheEnvironment) {
  const ScopedVariable threads("INGOT_THREADS", "7");
  EXPECT_EQ(default_thread_count(), 7);
}

#if defined(__linux__)
TEST(ThreadCount, FollowsAffinity) {
  const ScopedVariable threads("INGOT_THREADS", "");
  std::thread([] {
    cpu_set_t one_core;
    CPU_ZERO(&one_core);
    CPU_SET(sched_getcpu(), &one_core);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one_core), &one_core), 0);
    EXPECT_EQ(default_thread_count(), 1);
  }).join();
}
#endif

TEST(Isa, IsCappedByTheEnvironment) {
  Isa isa = Isa::kAmx;
  RecordProperty("best", choose_isa(isa).ok() ? name_of(isa) : "none");
  const ScopedVariable cap("INGOT_CPU_ISA", "portable");
  ASSERT_TRUE(choose_isa(isa).ok());
  EXPECT_EQ(isa, Isa::kPortable);
  const ScopedVariable unknown("INGOT_CPU_ISA", "mmx");
  EXPECT_EQ(choose_isa(isa).code(), INGOT_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace ingot::cpu

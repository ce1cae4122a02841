// The threads that a model's kernels share.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/allocator.h"

namespace ingot::cpu {

// INGOT_THREADS if it is set, and otherwise the cores that affinity and cgroups leave the process.
int default_thread_count();

// Any number of threads may hand it work at once, but a task may not. Workers start with the first
// job, and again in the child of a fork.
//
// A task's result must not depend on which thread runs it, nor a sum's order on how many threads
// there are: outputs are the same bit for bit whatever the count.
class ThreadPool {
 public:
  ThreadPool();
  ~ThreadPool();

  Status initialize(const ingot_allocator& allocator, int thread_count);
  int thread_count() const { return thread_count_; }  // the caller included

  // Calls body(task, thread) for each task in [0, count), and returns when all are done. Thread t
  // works through the t-th share of the tasks in order, so that it meets the same data from one
  // kernel to the next, and then takes what is left of the others'. The caller is thread 0.
  template <typename Body>
  void for_each(int64_t count, const Body& body) {
    dispatch(count, &body, [](const void* context, int64_t task, int thread) {
      (*static_cast<const Body*>(context))(task, thread);
    });
  }

  // Calls body(begin, end, thread) on pieces of [0, count) that are `grain` long, but for the last.
  template <typename Body>
  void for_each_range(int64_t count, int64_t grain, const Body& body) {
    for_each((count + grain - 1) / grain, [&](int64_t task, int thread) {
      body(task * grain, std::min(count, (task + 1) * grain), thread);
    });
  }

 private:
  using TaskFunction = void (*)(const void* context, int64_t task, int thread);
  class Crew;

  void dispatch(int64_t count, const void* context, TaskFunction function);

  int thread_count_ = 1;
  Owned<Crew> crew_;  // none for one thread
};

}  // namespace ingot::cpu

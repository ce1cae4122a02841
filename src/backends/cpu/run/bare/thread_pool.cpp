// The pool where there are no threads: the caller does every task.
#include "backends/cpu/run/thread_pool.h"

namespace ingot::cpu {

class ThreadPool::Crew {};

ThreadPool::ThreadPool() = default;
ThreadPool::~ThreadPool() = default;

Status ThreadPool::initialize(const ingot_allocator& /*allocator*/, int /*thread_count*/) {
  return {};
}

void ThreadPool::dispatch(int64_t count, const void* context, TaskFunction function) {
  for (int64_t task = 0; task < count; ++task) function(context, task, 0);
}

}  // namespace ingot::cpu

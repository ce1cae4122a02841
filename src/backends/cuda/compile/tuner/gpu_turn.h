// Lets one user's builds take turns on a GPU, so that they do not disturb each other's timings.
#pragma once

#include "backends/cuda/run/driver.h"

namespace ingot::cuda {

// For std::lock_guard. It never fails: where it cannot lock, or has waited long, it goes ahead.
class GpuTurn {
 public:
  GpuTurn(const Device& device, bool is_needed);
  GpuTurn(const GpuTurn&) = delete;
  GpuTurn& operator=(const GpuTurn&) = delete;
  ~GpuTurn() { give_up(); }

  void lock();
  void unlock() const;

 private:
  void give_up();

  int file_ = -1;
};

}  // namespace ingot::cuda

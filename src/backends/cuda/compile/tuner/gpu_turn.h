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
  void unlock();

  // Gives up the turn, if it is held, for as long as this lives.
  class Pause {
   public:
    explicit Pause(GpuTurn& turn) : turn_(turn), was_held_(turn.is_held_) { turn.unlock(); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() {
      if (was_held_) turn_.lock();
    }

   private:
    GpuTurn& turn_;
    bool was_held_;
  };

 private:
  void give_up();

  int file_ = -1;
  bool is_held_ = false;
};

}  // namespace ingot::cuda

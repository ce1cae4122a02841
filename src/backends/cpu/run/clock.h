#pragma once

#include <cstdint>
#include <ctime>

namespace ingot::cpu {

inline int64_t nanoseconds_now() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

}  // namespace ingot::cpu

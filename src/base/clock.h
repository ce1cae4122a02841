#pragma once

#include <cstdint>
#include <ctime>

namespace ingot {

// Bare metal has no standard clock, so a profile's times are zero there.
inline int64_t nanoseconds_now() {
#if defined(INGOT_BARE_METAL)
  return 0;
#else
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
#endif
}

}  // namespace ingot

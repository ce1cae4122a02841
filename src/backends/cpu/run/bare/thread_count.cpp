#include "backends/cpu/run/thread_pool.h"

namespace ingot::cpu {

int default_thread_count() {
  return 1;
}

}  // namespace ingot::cpu

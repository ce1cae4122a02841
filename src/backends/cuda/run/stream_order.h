// Keeps a session's work in order while its callers change streams.
#pragma once

#include "backends/cuda/run/driver.h"

namespace ingot::cuda {

class StreamOrder {
 public:
  Status start();

  // Work put on `stream` from now on comes after all the session's earlier work.
  Status enter(CUstream stream);
  // Ends the use of a caller's stream, which the caller may then destroy.
  Status leave();

 private:
  Event done_;
  CUstream stream_ = nullptr;
  unsigned long long stream_id_ = 0;  // a handle can be reused, or mean a stream for each thread
  bool has_entered_ = false;
  bool is_done_recorded_ = false;
};

}  // namespace ingot::cuda

// Failure without exceptions or allocation, for the runtime and the back ends' run halves.
#pragma once

#include "ingot/types.h"

namespace ingot {

class [[nodiscard]] Status {
 public:
  Status() = default;
  explicit Status(ingot_status error) : error_(error) {}

  bool ok() const { return error_ == nullptr; }
  ingot_code code() const { return error_->code; }
  const char* message() const { return error_->message; }
  ingot_status to_c() const { return error_; }

 private:
  ingot_status error_ = nullptr;
};

// Formats as printf does, into storage that the thread's next failure reuses. An earlier failure's
// message may be among the arguments.
[[gnu::format(printf, 2, 3), gnu::cold]] Status fail(ingot_code code, const char* format, ...);

}  // namespace ingot

#define INGOT_TRY(expression)                                          \
  do {                                                                 \
    if (::ingot::Status try_status = (expression); !try_status.ok()) { \
      return try_status;                                               \
    }                                                                  \
  } while (false)

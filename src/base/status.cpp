#include "base/status.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace ingot {

Status fail(ingot_code code, const char* format, ...) {
#if defined(INGOT_BARE_METAL)
  constexpr size_t kCapacity = 1024;
  static char message[kCapacity];
  static ingot_error error;
#else
  constexpr size_t kCapacity = 4096;
  thread_local char message[kCapacity];
  thread_local ingot_error error;
#endif

  char formatted[kCapacity];  // `message` itself may be an argument
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(formatted, kCapacity, format, arguments);
  va_end(arguments);
  std::memcpy(message, formatted, std::strlen(formatted) + 1);
  error = {code, message};
  return Status(&error);
}

}  // namespace ingot

// The compiler reports failure by exception; the C interface turns each into a status.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "base/status.h"

namespace ingot {

class CompileError : public std::runtime_error {
 public:
  CompileError(ingot_code code, const std::string& message)
      : std::runtime_error(message), code_(code) {}

  ingot_code code() const { return code_; }

 private:
  ingot_code code_;
};

template <typename... Arguments>
[[noreturn]] void raise(ingot_code code, fmt::format_string<Arguments...> format,
                        Arguments&&... arguments) {
  throw CompileError(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

// For a valid model that Ingot cannot compile. From a converter, it is the reason for a fallback.
template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  raise(INGOT_UNSUPPORTED, format, std::forward<Arguments>(arguments)...);
}

// For the compiler's own invariants.
inline void expect(bool holds, const char* what) {
  if (!holds) raise(INGOT_INTERNAL, "internal error: expected {}", what);
}

inline void raise_if_failed(Status status) {
  if (!status.ok()) throw CompileError(status.code(), status.message());
}

}  // namespace ingot

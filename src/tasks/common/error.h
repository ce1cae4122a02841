// Runners throw ingot::Error inside, and let nothing out through the C interface.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "ingot/tensor.hpp"

namespace ingot::tasks {

template <typename... Arguments>
[[noreturn]] void stop(ingot_code code, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw Error(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

// For a catch block: the exception in flight, valid until the thread's next failure.
ingot_status current_failure() noexcept;

// The body of a C function.
template <typename Action>
ingot_status guarded(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (...) {
    return current_failure();
  }
}

// An argument of a C function that must not be NULL.
template <typename T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) stop(INGOT_INVALID_ARGUMENT, "{} is NULL", name);
  return pointer;
}

// Reads a struct that begins with its own size. Fields that the caller's release lacked, or all of
// them for NULL, come from `defaults`.
template <typename Options>
Options read_options(const Options* given, Options defaults = {}) {
  if (given == nullptr) return defaults;
  if (given->struct_size < sizeof given->struct_size) {
    stop(INGOT_INVALID_ARGUMENT, "set struct_size to the size of the options struct");
  }
  std::memcpy(&defaults, given, std::min(given->struct_size, sizeof defaults));
  return defaults;
}

}  // namespace ingot::tasks

#include "tasks/common/error.h"

#include <cstdio>
#include <new>

namespace ingot::tasks {
namespace {

ingot_status keep(ingot_code code, const char* prefix, const char* text) {
  thread_local char message[4096];
  thread_local ingot_error error;
  std::snprintf(message, sizeof message, "%s%s", prefix, text);
  error = {code, message};
  return &error;
}

}  // namespace

ingot_status current_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return keep(error.code(), "", error.what());
  } catch (const std::bad_alloc&) {
    return keep(INGOT_OUT_OF_MEMORY, "", "out of memory");
  } catch (const std::exception& error) {
    return keep(INGOT_INTERNAL, "internal error: ", error.what());
  } catch (...) {
    return keep(INGOT_INTERNAL, "internal error: ", "an unknown exception");
  }
}

}  // namespace ingot::tasks

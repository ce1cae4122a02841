#pragma once

#include <new>

#include "compiler/error.h"

namespace ingot {

// Runs `action` where no exception may escape.
template <typename Action>
Status guarded(Action action) noexcept {
  try {
    action();
    return {};
  } catch (const CompileError& error) {
    return fail(error.code(), "%s", error.what());
  } catch (const std::bad_alloc&) {
    return fail(INGOT_OUT_OF_MEMORY, "out of memory while compiling");
  } catch (const std::exception& error) {
    return fail(INGOT_INTERNAL, "internal error: %s", error.what());
  } catch (...) {
    return fail(INGOT_INTERNAL, "internal error: an unknown exception");
  }
}

}  // namespace ingot

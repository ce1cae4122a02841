// Between Triton's errors and exceptions.
#pragma once

#include <exception>
#include <string>

#include "ingot/ingot.hpp"
#include "triton_api.h"

namespace ingot::triton {

inline void raise_if(ServerError* error) {
  if (error == nullptr) return;
  const std::string message = TRITONSERVER_ErrorMessage(error);
  TRITONSERVER_ErrorDelete(error);
  throw Error(INGOT_INVALID_ARGUMENT, message);
}

inline void discard(ServerError* error) {
  if (error != nullptr) TRITONSERVER_ErrorDelete(error);
}

// A client can then tell its own mistakes from the server's trouble.
inline ErrorCode to_triton(ingot_code code) {
  switch (code) {
    case INGOT_INVALID_ARGUMENT:
    case INGOT_BAD_INPUT:
    case INGOT_INDEX_OUT_OF_RANGE: return ErrorCode::kInvalidArgument;
    case INGOT_OUT_OF_MEMORY: return ErrorCode::kUnavailable;
    case INGOT_NO_ENGINE:
    case INGOT_UNSUPPORTED: return ErrorCode::kUnsupported;
    default: return ErrorCode::kInternal;
  }
}

// Gives null, or an error that the caller owns.
template <typename Action>
ServerError* attempt(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const Error& error) {
    return TRITONSERVER_ErrorNew(to_triton(error.code()), error.what());
  } catch (const std::exception& error) {
    return TRITONSERVER_ErrorNew(ErrorCode::kInternal, error.what());
  }
}

}  // namespace ingot::triton

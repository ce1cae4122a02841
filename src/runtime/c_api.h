// What the functions of the C interface share.
#pragma once

#include <cstring>

#include "runtime/session.h"

namespace ingot {

inline Model* from_c(ingot_model* model) {
  return reinterpret_cast<Model*>(model);
}

inline const Model* from_c(const ingot_model* model) {
  return reinterpret_cast<const Model*>(model);
}

inline Session* from_c(ingot_session* session) {
  return reinterpret_cast<Session*>(session);
}

inline ingot_model* to_c(ModelPtr model) {
  return reinterpret_cast<ingot_model*>(model.release());
}

// Reads an options struct from a caller who may know more of its fields than we do, or fewer.
template <typename Options>
Status read_options(const Options* given, Options& options) {
  options = {};
  if (given == nullptr) return {};
  if (given->struct_size < sizeof given->struct_size) {
    return fail(INGOT_INVALID_ARGUMENT, "options: expected struct_size to be set, got %zu",
                given->struct_size);
  }
  std::memcpy(&options, given,
              given->struct_size < sizeof options ? given->struct_size : sizeof options);
  return {};
}

// Writes as much of a result as the caller's `struct_size` has room for.
template <typename Result>
void write_result(Result all, Result* given) {
  all.struct_size = given->struct_size < sizeof all ? given->struct_size : sizeof all;
  std::memcpy(given, &all, all.struct_size);
}

Status read_load_options(const ingot_load_options* given, ingot_load_options& options);

}  // namespace ingot

// For the body of a C function.
#define INGOT_C_TRY(expression)                                        \
  do {                                                                 \
    if (::ingot::Status try_status = (expression); !try_status.ok()) { \
      return try_status.to_c();                                        \
    }                                                                  \
  } while (false)

#define INGOT_REQUIRE(condition)                                                                  \
  do {                                                                                            \
    if (condition) break;                                                                         \
    return ::ingot::fail(INGOT_INVALID_ARGUMENT, "%s: expected %s", __func__, #condition).to_c(); \
  } while (false)

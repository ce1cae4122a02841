// The C interface: sessions.
#include <algorithm>

#include "runtime/c_api.h"

using ingot::from_c;

ingot_status ingot_session_create(ingot_model* model, const ingot_session_options* options,
                                  ingot_session** session) {
  INGOT_REQUIRE(model != nullptr && session != nullptr);
  *session = nullptr;
  ingot_session_options settings;
  INGOT_C_TRY(ingot::read_options(options, settings));
  ingot::SessionPtr created;
  INGOT_C_TRY(ingot::Session::create(*from_c(model), settings.deferred_checks != 0, created,
                                     settings.memory_limit));
  *session = reinterpret_cast<ingot_session*>(created.release());
  return nullptr;
}

void ingot_session_release(ingot_session* session) {
  if (session != nullptr) ingot::ReleaseSession()(from_c(session));
}

ingot_status ingot_session_reset(ingot_session* session) {
  INGOT_REQUIRE(session != nullptr);
  return from_c(session)->reset().to_c();
}

ingot_status ingot_session_output_shapes(ingot_session* session, size_t method,
                                         const ingot_tensor* inputs, size_t input_count,
                                         ingot_tensor* outputs, size_t output_count) {
  INGOT_REQUIRE(session != nullptr);
  INGOT_REQUIRE(inputs != nullptr || input_count == 0);
  INGOT_REQUIRE(outputs != nullptr || output_count == 0);
  return from_c(session)
      ->output_shapes(method, {inputs, input_count}, {outputs, output_count})
      .to_c();
}

ingot_status ingot_session_run(ingot_session* session, size_t method, const ingot_tensor* inputs,
                               size_t input_count, ingot_tensor* outputs, size_t output_count,
                               void* stream) {
  INGOT_REQUIRE(session != nullptr);
  INGOT_REQUIRE(inputs != nullptr || input_count == 0);
  INGOT_REQUIRE(outputs != nullptr || output_count == 0);
  return from_c(session)
      ->run(method, {inputs, input_count}, {outputs, output_count}, stream)
      .to_c();
}

ingot_status ingot_session_profile(ingot_session* session, size_t method,
                                   const ingot_tensor* inputs, size_t input_count, void* stream,
                                   void (*report)(void* user, const ingot_step_time*), void* user) {
  INGOT_REQUIRE(session != nullptr && report != nullptr);
  INGOT_REQUIRE(inputs != nullptr || input_count == 0);
  return from_c(session)->profile(method, {inputs, input_count}, stream, report, user).to_c();
}

void ingot_session_get_stats(const ingot_session* session, ingot_session_stats* stats) {
  if (session == nullptr || stats == nullptr) return;
  ingot::write_result(reinterpret_cast<const ingot::Session*>(session)->stats(), stats);
}

ingot_status ingot_device_allocate(ingot_session* session, size_t bytes, void** memory) {
  INGOT_REQUIRE(session != nullptr && memory != nullptr);
  return from_c(session)->executor().allocate(std::max<size_t>(bytes, 1), memory).to_c();
}

void ingot_device_release(ingot_session* session, void* memory) {
  if (session != nullptr && memory != nullptr) from_c(session)->executor().release(memory);
}

ingot_status ingot_device_upload(ingot_session* session, const void* host, void* device,
                                 size_t bytes) {
  if (bytes == 0) return nullptr;
  INGOT_REQUIRE(session != nullptr && host != nullptr && device != nullptr);
  return from_c(session)->executor().upload(host, device, bytes).to_c();
}

ingot_status ingot_device_download(ingot_session* session, const void* device, void* host,
                                   size_t bytes) {
  if (bytes == 0) return nullptr;
  INGOT_REQUIRE(session != nullptr && host != nullptr && device != nullptr);
  return from_c(session)->executor().download(device, host, bytes).to_c();
}

ingot_status ingot_device_synchronize(ingot_session* session) {
  INGOT_REQUIRE(session != nullptr);
  return from_c(session)->executor().synchronize().to_c();
}

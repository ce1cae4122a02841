// The C interface: loading.
#include "runtime/c_api.h"
#include "runtime/text.h"

namespace ingot {
namespace {

Status load_or_rebuild(ModelPtr& model, const ingot_load_options& options) {
  const Status status = model->load_engine(options);
  if (status.ok() || status.code() != INGOT_NO_ENGINE) return status;
  if (options.never_rebuild != 0) {
    return fail(INGOT_NO_ENGINE, "%s; rebuilding is turned off, so run `ingot compile` on the file",
                status.message());
  }
  Text reason;
  ModelPtr rebuilt;
  INGOT_TRY(rebuild_model(*model, reason.add("%s", status.message()).c_str(), options, rebuilt));
  model = std::move(rebuilt);
  model->mark_rebuilt();
  return {};
}

template <typename Open>
Status load(const ingot_load_options* given, ingot_model** result, Open open) {
  *result = nullptr;
  ingot_load_options options;
  INGOT_TRY(read_load_options(given, options));
  ModelPtr model;
  INGOT_TRY(Model::create(options, model));
  INGOT_TRY(open(*model));
  INGOT_TRY(load_or_rebuild(model, options));
  *result = to_c(std::move(model));
  return {};
}

}  // namespace

Status read_load_options(const ingot_load_options* given, ingot_load_options& options) {
  INGOT_TRY(read_options(given, options));
  if (options.handlers != nullptr || options.handler_count == 0) return {};
  return fail(INGOT_INVALID_ARGUMENT, "options: expected %zu handlers, got a null pointer",
              options.handler_count);
}

}  // namespace ingot

using ingot::Model;

ingot_status ingot_model_load(const char* path, const ingot_load_options* options,
                              ingot_model** model) {
  INGOT_REQUIRE(path != nullptr && model != nullptr);
  return ingot::load(options, model, [&](Model& blank) { return blank.open_file(path); }).to_c();
}

ingot_status ingot_model_load_memory(const void* data, size_t bytes,
                                     const ingot_load_options* options, ingot_model** model) {
  INGOT_REQUIRE((data != nullptr || bytes == 0) && model != nullptr);
  const Model::Bytes file = {static_cast<const std::byte*>(data), bytes};
  return ingot::load(options, model, [&](Model& blank) { return blank.open_memory(file); }).to_c();
}

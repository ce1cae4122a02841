// The C interface: what a loaded model holds.
#include <algorithm>

#include "base/log.h"
#include "format/metadata.h"
#include "runtime/c_api.h"
#include "runtime/text.h"

namespace ingot {
namespace {

const fb::Plan& variant_of(const Model& model, size_t method, uint32_t variant) {
  const fb::Engine& engine = model.engine_table();
  return *engine.plans()->Get(engine.methods()->Get(method)->plans()->Get(variant));
}

// Widens `info` to cover another variant.
void include(const fb::Port& port, ingot_tensor_info& info) {
  info.is_mutated |= port.is_mutated() ? 1 : 0;
  info.is_data_dependent |= port.data_dependent_axes() != 0 ? 1 : 0;
  if (static_cast<int>(port.min_shape()->size()) != info.rank) return;
  for (int axis = 0; axis < info.rank; ++axis) {
    info.min_shape[axis] = std::min(info.min_shape[axis], port.min_shape()->Get(axis));
    info.max_shape[axis] = std::max(info.max_shape[axis], port.max_shape()->Get(axis));
  }
}

Status describe_port(const Model& model, size_t method, bool is_input, size_t index,
                     ingot_tensor_info& info) {
  INGOT_TRY(check_method(model, method));
  const auto ports_of = [&](const fb::Plan& plan) {
    return is_input ? plan.inputs() : plan.outputs();
  };
  const fb::Plan& first = variant_of(model, method, 0);
  const size_t count = ports_of(first)->size();
  if (index >= count) {
    return fail(INGOT_INVALID_ARGUMENT, "%s: expected an index below %zu, got %zu",
                is_input ? "input" : "output", count, index);
  }
  const fb::Port& port = *ports_of(first)->Get(index);
  const TensorView typical = PlanView(&model, &first).typical(port.tensor());
  info = {port.name()->c_str(), static_cast<int32_t>(typical.dtype), typical.rank};
  std::fill_n(info.min_shape, info.rank, INT64_MAX);
  std::copy_n(typical.shape, info.rank, info.opt_shape);
  const uint32_t variants = model.engine_table().methods()->Get(method)->plans()->size();
  for (uint32_t variant = 0; variant < variants; ++variant) {
    include(*ports_of(variant_of(model, method, variant))->Get(index), info);
  }
  return {};
}

const void* hand_over(format::Bytes contents, size_t* bytes) {
  if (bytes != nullptr) *bytes = contents.size();
  return contents.data();
}

}  // namespace
}  // namespace ingot

using ingot::from_c;

const char* ingot_version(void) {
  return INGOT_VERSION;
}

void ingot_set_log_sink(ingot_log_level level, ingot_log_sink sink, void* user) {
  ingot::set_log_sink(level, sink, user);
}

void ingot_model_release(ingot_model* model) {
  if (model != nullptr) ingot::ReleaseModel()(from_c(model));
}

const void* ingot_model_bytes(const ingot_model* model, size_t* bytes) {
  return ingot::hand_over(model != nullptr ? from_c(model)->bytes() : ingot::Model::Bytes(), bytes);
}

ingot_status ingot_model_save(const ingot_model* model, const char* path) {
  INGOT_REQUIRE(model != nullptr && path != nullptr);
  from_c(model)->warn_if_rebuilt();
  return ingot::save_file(from_c(model)->bytes(), path).to_c();
}

ingot_device ingot_model_device(const ingot_model* model) {
  return model != nullptr ? from_c(model)->device() : ingot_device{};
}

int ingot_model_has_state(const ingot_model* model) {
  return model != nullptr && from_c(model)->engine_table().states()->size() > 0 ? 1 : 0;
}

size_t ingot_model_asset_count(const ingot_model* model) {
  return model != nullptr ? from_c(model)->file().assets()->size() : 0;
}

const char* ingot_model_asset_name(const ingot_model* model, size_t index) {
  if (index >= ingot_model_asset_count(model)) return nullptr;
  return from_c(model)->file().assets()->Get(index)->name()->c_str();
}

const void* ingot_model_asset(const ingot_model* model, const char* name, size_t* bytes) {
  for (size_t index = 0; name != nullptr && index < ingot_model_asset_count(model); ++index) {
    const ingot::fb::Asset& asset = *from_c(model)->file().assets()->Get(index);
    if (std::strcmp(asset.name()->c_str(), name) != 0) continue;
    return ingot::hand_over(from_c(model)->section(asset.section()), bytes);
  }
  return ingot::hand_over({}, bytes);
}

size_t ingot_model_method_count(const ingot_model* model) {
  return model != nullptr ? from_c(model)->engine_table().methods()->size() : 0;
}

ingot_status ingot_model_find_method(const ingot_model* model, const char* name, size_t* method) {
  INGOT_REQUIRE(model != nullptr && name != nullptr && method != nullptr);
  const auto& methods = *from_c(model)->engine_table().methods();
  for (uint32_t index = 0; index < methods.size(); ++index) {
    if (std::strcmp(methods.Get(index)->name()->c_str(), name) != 0) continue;
    *method = index;
    return nullptr;
  }
  ingot::Text known;
  for (const ingot::fb::Method* other : methods) {
    known.add("%s'%s'", known.empty() ? "" : ", ", other->name()->c_str());
  }
  return ingot::fail(INGOT_INVALID_ARGUMENT, "the model has no method '%s'; it has %s", name,
                     known.c_str())
      .to_c();
}

ingot_status ingot_model_method_info(const ingot_model* model, size_t method,
                                     ingot_method_info* info) {
  INGOT_REQUIRE(model != nullptr && info != nullptr);
  INGOT_C_TRY(ingot::check_method(*from_c(model), method));
  const ingot::fb::Plan& plan = ingot::variant_of(*from_c(model), method, 0);
  *info = {from_c(model)->engine_table().methods()->Get(method)->name()->c_str(),
           plan.inputs()->size(), plan.outputs()->size()};
  return nullptr;
}

ingot_status ingot_model_input_info(const ingot_model* model, size_t method, size_t index,
                                    ingot_tensor_info* info) {
  INGOT_REQUIRE(model != nullptr && info != nullptr);
  return ingot::describe_port(*from_c(model), method, /*is_input=*/true, index, *info).to_c();
}

ingot_status ingot_model_output_info(const ingot_model* model, size_t method, size_t index,
                                     ingot_tensor_info* info) {
  INGOT_REQUIRE(model != nullptr && info != nullptr);
  return ingot::describe_port(*from_c(model), method, /*is_input=*/false, index, *info).to_c();
}

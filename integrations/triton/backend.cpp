// The functions that Triton looks for in libtriton_ingot.so.
#include <tuple>

#include "errors.h"
#include "instance.h"

namespace ingot::triton {
namespace {

template <typename State, typename Owner>
State* state_of(ServerError* (*query)(Owner*, void**), Owner* owner) {
  void* state = nullptr;
  raise_if(query(owner, &state));
  return static_cast<State*>(state);
}

// Empty leaves it to the file.
std::string device_of(ServedInstance* served) {
  InstanceKind kind = InstanceKind::kAuto;
  int32_t index = 0;
  raise_if(TRITONBACKEND_ModelInstanceKind(served, &kind));
  raise_if(TRITONBACKEND_ModelInstanceDeviceId(served, &index));
  if (kind == InstanceKind::kGpu) return "cuda:" + std::to_string(index);
  return kind == InstanceKind::kCpu ? "cpu" : "";
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are Triton's.
extern "C" {

INGOT_API ServerError* TRITONBACKEND_ModelInitialize(ServedModel* served) {
  return attempt([&] {
    uint32_t major = 0;
    uint32_t minor = 0;
    raise_if(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major != kApiMajorVersion) {
      throw Error(INGOT_UNSUPPORTED,
                  "expected version 1 of Triton's backend interface, got " + std::to_string(major));
    }
    auto deployment = std::make_unique<Deployment>(served);
    raise_if(TRITONBACKEND_ModelSetState(served, deployment.get()));
    std::ignore = deployment.release();  // Triton holds it now
  });
}

INGOT_API ServerError* TRITONBACKEND_ModelFinalize(ServedModel* served) {
  return attempt([&] { delete state_of<Deployment>(TRITONBACKEND_ModelState, served); });
}

INGOT_API ServerError* TRITONBACKEND_ModelInstanceInitialize(ServedInstance* served) {
  return attempt([&] {
    ServedModel* model = nullptr;
    raise_if(TRITONBACKEND_ModelInstanceModel(served, &model));
    Deployment& deployment = *state_of<Deployment>(TRITONBACKEND_ModelState, model);
    auto instance = std::make_unique<Instance>(served, deployment.settings(),
                                               deployment.model_on(device_of(served)));
    raise_if(TRITONBACKEND_ModelInstanceSetState(served, instance.get()));
    std::ignore = instance.release();
  });
}

INGOT_API ServerError* TRITONBACKEND_ModelInstanceFinalize(ServedInstance* served) {
  return attempt([&] { delete state_of<Instance>(TRITONBACKEND_ModelInstanceState, served); });
}

INGOT_API ServerError* TRITONBACKEND_ModelInstanceExecute(ServedInstance* served,
                                                          Request** requests, uint32_t count) {
  return attempt([&] {
    if (count > 0)
      state_of<Instance>(TRITONBACKEND_ModelInstanceState, served)->execute({requests, count});
  });
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace ingot::triton

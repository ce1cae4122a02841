#if __has_include(<cudnn_graph.h>)

#include "backends/cuda/run/library/cudnn_api.h"

#include <cstdio>

namespace ingot::cuda {

const Cudnn& cudnn() {
  static const Cudnn kApi = [] {
    Cudnn api;
    void* library = open_library({"libcudnn.so.9"});
    if (library == nullptr) return Cudnn{.missing = "the library"};
    INGOT_CUDNN_FUNCTIONS(INGOT_FIND_FUNCTION)
    // cuDNN opens cuBLASLt by name alone, and ends the process if it cannot.
    if (cublas_version() == 0) api.missing = "cuBLASLt";
    return api;
  }();
  return kApi;
}

Status check(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return {};
  char reason[1024] = {};
  cudnn().last_error(reason, sizeof reason);
  const bool is_refusal = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  return fail(is_refusal ? INGOT_UNSUPPORTED : INGOT_DEVICE_ERROR, "cuDNN could not %s: %s %s",
              doing, cudnn().error_string(status), reason);
}

Descriptors::~Descriptors() {
  while (count_ > 0) cudnn().destroy_descriptor(owned_[--count_]);
}

Descriptor Descriptors::blank(cudnnBackendDescriptorType_t type) {
  if (!status_.ok()) return nullptr;
  status_ = count_ < kCapacity
                ? check(cudnn().create_descriptor(type, &owned_[count_]), "create a descriptor")
                : fail(INGOT_INTERNAL, "internal error: too many cuDNN descriptors");
  return status_.ok() ? owned_[count_++] : nullptr;
}

Descriptor Descriptors::make(cudnnBackendDescriptorType_t type,
                             std::initializer_list<Field> fields) {
  Descriptor descriptor = blank(type);
  if (descriptor == nullptr) return nullptr;
  char doing[64];
  for (const Field& field : fields) {
    if (field.values == nullptr) continue;
    const cudnnStatus_t status =
        cudnn().set(descriptor, field.name, field.type, field.count, field.values);
    if (status == CUDNN_STATUS_SUCCESS) continue;
    std::snprintf(doing, sizeof doing, "set attribute %d", field.name);
    status_ = check(status, doing);
    return nullptr;
  }
  const cudnnStatus_t status = cudnn().finalize(descriptor);
  if (status == CUDNN_STATUS_SUCCESS) return descriptor;
  std::snprintf(doing, sizeof doing, "finalise a descriptor of type %d", type);
  status_ = check(status, doing);
  return nullptr;
}

}  // namespace ingot::cuda

#endif

// cuDNN's backend interface, in which everything is a descriptor with attributes.
#pragma once

#include <cudnn.h>

#include <initializer_list>

#include "backends/cuda/run/library/plan.h"

namespace ingot::cuda {

#define INGOT_CUDNN_FUNCTIONS(X)                       \
  X(get_version, cudnnGetVersion)                      \
  X(runtime_version, cudnnGetCudartVersion)            \
  X(error_string, cudnnGetErrorString)                 \
  X(last_error, cudnnGetLastErrorString)               \
  X(create, cudnnCreate)                               \
  X(destroy, cudnnDestroy)                             \
  X(set_stream, cudnnSetStream)                        \
  X(create_descriptor, cudnnBackendCreateDescriptor)   \
  X(destroy_descriptor, cudnnBackendDestroyDescriptor) \
  X(set, cudnnBackendSetAttribute)                     \
  X(get, cudnnBackendGetAttribute)                     \
  X(finalize, cudnnBackendFinalize)                    \
  X(execute, cudnnBackendExecute)

struct Cudnn {
  INGOT_CUDNN_FUNCTIONS(INGOT_FUNCTION_MEMBER)
  const char* missing = nullptr;
};

const Cudnn& cudnn();
Status check(cudnnStatus_t status, const char* doing);

using Descriptor = cudnnBackendDescriptor_t;

// An attribute's values, which must outlive it.
struct Field {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  const void* values;  // null leaves the attribute unset
  int64_t count = 1;
};

inline Field descriptor_field(cudnnBackendAttributeName_t name, const Descriptor& value) {
  return {name, CUDNN_TYPE_BACKEND_DESCRIPTOR, value != nullptr ? &value : nullptr};
}

// Makes descriptors and owns them. After a failure it makes no more, and gives null.
class Descriptors {
 public:
  Descriptors() = default;
  Descriptors(const Descriptors&) = delete;
  Descriptors& operator=(const Descriptors&) = delete;
  ~Descriptors();

  Descriptor blank(cudnnBackendDescriptorType_t type);  // for cuDNN to fill in
  Descriptor make(cudnnBackendDescriptorType_t type, std::initializer_list<Field> fields);
  Status status() const { return status_; }

 private:
  static constexpr int kCapacity = 96;

  Descriptor owned_[kCapacity] = {};
  int count_ = 0;
  Status status_;
};

}  // namespace ingot::cuda

// The CUDA driver, opened at run time, and the GPUs that it offers.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "backends/cuda/run/shared_library.h"
#include "base/status.h"

namespace ingot::cuda {

inline constexpr int kMinimumDriverVersion = 12030;  // the first with programmatic graph edges
inline constexpr int kMinimumArchitecture = 75;

// Names carry their versions, which mean the same in the headers of CUDA 12 and 13.
#define INGOT_DRIVER_FUNCTIONS(X)                                   \
  X(init, cuInit)                                                   \
  X(get_version, cuDriverGetVersion)                                \
  X(error_name, cuGetErrorName)                                     \
  X(error_string, cuGetErrorString)                                 \
  X(device_count, cuDeviceGetCount)                                 \
  X(get_device, cuDeviceGet)                                        \
  X(device_name, cuDeviceGetName)                                   \
  X(device_attribute, cuDeviceGetAttribute)                         \
  X(retain_primary_context, cuDevicePrimaryCtxRetain)               \
  X(current_context, cuCtxGetCurrent)                               \
  X(push_context, cuCtxPushCurrent_v2)                              \
  X(pop_context, cuCtxPopCurrent_v2)                                \
  X(allocate, cuMemAlloc_v2)                                        \
  X(free, cuMemFree_v2)                                             \
  X(allocate_host, cuMemHostAlloc)                                  \
  X(free_host, cuMemFreeHost)                                       \
  X(mapped_address, cuMemHostGetDevicePointer_v2)                   \
  X(copy_to_device, cuMemcpyHtoDAsync_v2)                           \
  X(copy_to_host, cuMemcpyDtoHAsync_v2)                             \
  X(copy_on_device, cuMemcpyDtoDAsync_v2)                           \
  X(fill, cuMemsetD8Async)                                          \
  X(load_module, cuModuleLoadData)                                  \
  X(unload_module, cuModuleUnload)                                  \
  X(get_function, cuModuleGetFunction)                              \
  X(function_attribute, cuFuncGetAttribute)                         \
  X(set_function_attribute, cuFuncSetAttribute)                     \
  X(launch_kernel, cuLaunchKernelEx)                                \
  X(encode_tiled_map, cuTensorMapEncodeTiled)                       \
  X(encode_im2col_map, cuTensorMapEncodeIm2col)                     \
  X(create_stream, cuStreamCreate)                                  \
  X(destroy_stream, cuStreamDestroy_v2)                             \
  X(stream_id, cuStreamGetId)                                       \
  X(query_stream, cuStreamQuery)                                    \
  X(synchronize_stream, cuStreamSynchronize)                        \
  X(stream_wait_event, cuStreamWaitEvent)                           \
  X(create_event, cuEventCreate)                                    \
  X(destroy_event, cuEventDestroy_v2)                               \
  X(record_event, cuEventRecord)                                    \
  X(synchronize_event, cuEventSynchronize)                          \
  X(elapsed_time, cuEventElapsedTime)                               \
  X(is_capturing, cuStreamIsCapturing)                              \
  X(begin_capture, cuStreamBeginCapture_v2)                         \
  X(end_capture, cuStreamEndCapture)                                \
  X(capture_info, cuStreamGetCaptureInfo_v3)                        \
  X(set_capture_dependencies, cuStreamUpdateCaptureDependencies_v2) \
  X(add_empty_node, cuGraphAddEmptyNode)                            \
  X(node_type, cuGraphNodeGetType)                                  \
  X(destroy_graph, cuGraphDestroy)                                  \
  X(instantiate_graph, cuGraphInstantiateWithFlags)                 \
  X(destroy_executable, cuGraphExecDestroy)                         \
  X(set_node_parameters, cuGraphExecKernelNodeSetParams_v2)         \
  X(launch_graph, cuGraphLaunch)

struct Driver {
  INGOT_DRIVER_FUNCTIONS(INGOT_FUNCTION_MEMBER)
  int version = 0;  // such as 13000; zero if there is no driver
  const char* missing = nullptr;
};

// Its functions may be called once `open_device` has succeeded.
const Driver& driver();

// `doing` completes "CUDA could not ...".
Status driver_failure(CUresult result, const char* doing);
inline Status check(CUresult result, const char* doing) {
  return result == CUDA_SUCCESS ? Status() : driver_failure(result, doing);
}

struct Device {
  CUcontext context = nullptr;  // the primary one, which PyTorch and the CUDA runtime also use
  char name[96] = {};
  int architecture = 0;  // compute capability, times ten
  int multiprocessors = 0;
  int shared_bytes = 0;  // the most that one block may have
  int l2_bytes = 0;
  int64_t bus_address = 0;  // the same in every process, as its index is not
  double bytes_per_second = 0;
};

Status open_device(int index, Device& device);

// Makes a device's context current, and puts the caller's back afterwards.
class ContextScope {
 public:
  explicit ContextScope(const Device& device);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
};

// Owns something that the driver's function `kDestroy` destroys. Its context must be current then.
template <typename T, auto kDestroy>
class Handle {
 public:
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { reset(); }

  T get() const { return value_; }
  explicit operator bool() const { return value_ != T{}; }
  // Where a function that creates one can put it.
  T* receive() {
    reset();
    return &value_;
  }
  void reset() {
    if (value_ != T{}) (driver().*kDestroy)(value_);
    value_ = {};
  }

 private:
  T value_{};
};

using DeviceMemory = Handle<CUdeviceptr, &Driver::free>;
using HostMemory = Handle<void*, &Driver::free_host>;
using Module = Handle<CUmodule, &Driver::unload_module>;
using Stream = Handle<CUstream, &Driver::destroy_stream>;
using Event = Handle<CUevent, &Driver::destroy_event>;

inline CUdeviceptr to_address(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

inline void* to_pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(static_cast<uintptr_t>(address));
}

// `purpose` completes "for ...".
Status allocate_on_device(size_t bytes, const char* purpose, CUdeviceptr* memory);

}  // namespace ingot::cuda

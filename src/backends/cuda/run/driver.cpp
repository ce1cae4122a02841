#include "backends/cuda/run/driver.h"

namespace ingot::cuda {
namespace {

Driver open_driver() {
  Driver api;
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return api;
  INGOT_DRIVER_FUNCTIONS(INGOT_FIND_FUNCTION)
  if (api.get_version != nullptr) api.get_version(&api.version);
  return api;
}

Status start_driver() {
  const Driver& api = driver();
  if (api.version == 0) {
    return fail(INGOT_DEVICE_ERROR,
                "no NVIDIA GPU is available: the driver (libcuda.so.1) was not found");
  }
  if (api.version < kMinimumDriverVersion) {
    return fail(
        INGOT_DEVICE_ERROR,
        "the NVIDIA driver supports CUDA %d.%d, but Ingot needs 12.3 (release 545) or later",
        api.version / 1000, api.version % 1000 / 10);
  }
  if (api.missing != nullptr) {
    return fail(INGOT_DEVICE_ERROR, "the NVIDIA driver lacks the function %s", api.missing);
  }
  const CUresult result = api.init(0);
  if (result == CUDA_ERROR_NO_DEVICE) {
    return fail(INGOT_DEVICE_ERROR, "no NVIDIA GPU is available: the driver sees none");
  }
  return check(result, "start");
}

Status describe(CUdevice handle, Device& device) {
  CUresult result = driver().device_name(device.name, sizeof device.name, handle);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    if (result == CUDA_SUCCESS) result = driver().device_attribute(&value, which, handle);
    return value;
  };
  device.architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  device.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  device.shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  device.l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  device.bus_address = int64_t{attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)} << 16 |
                       attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) << 8 |
                       attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID);
  const double transfers_per_second = 2e3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  device.bytes_per_second =
      transfers_per_second * attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  return check(result, "describe the GPU");
}

}  // namespace

const Driver& driver() {
  static const Driver kDriver = open_driver();
  return kDriver;
}

Status driver_failure(CUresult result, const char* doing) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().error_name(result, &name);
  driver().error_string(result, &meaning);
  return fail(result == CUDA_ERROR_OUT_OF_MEMORY ? INGOT_OUT_OF_MEMORY : INGOT_DEVICE_ERROR,
              "CUDA could not %s: %s (%s)", doing, meaning != nullptr ? meaning : "unknown error",
              name != nullptr ? name : "no name");
}

Status open_device(int index, Device& device) {
  INGOT_TRY(start_driver());
  int count = 0;
  INGOT_TRY(check(driver().device_count(&count), "count the GPUs"));
  if (index < 0 || index >= count) {
    return fail(INGOT_DEVICE_ERROR, "there is no GPU cuda:%d: the driver sees %d", index, count);
  }
  CUdevice handle = 0;
  INGOT_TRY(check(driver().get_device(&handle, index), "open the GPU"));
  INGOT_TRY(describe(handle, device));
  if (device.architecture < kMinimumArchitecture) {
    return fail(INGOT_UNSUPPORTED, "cuda:%d (%s) is sm_%d, but Ingot needs sm_%d or later", index,
                device.name, device.architecture, kMinimumArchitecture);
  }
  // Never released, as in the CUDA runtime: the libraries keep state in it, and it is slow to make.
  return check(driver().retain_primary_context(&device.context, handle), "create a context");
}

ContextScope::ContextScope(const Device& device) {
  CUcontext current = nullptr;
  if (device.context == nullptr || driver().current_context(&current) != CUDA_SUCCESS) return;
  pushed_ = current != device.context && driver().push_context(device.context) == CUDA_SUCCESS;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver().pop_context(&popped);
}

Status allocate_on_device(size_t bytes, const char* purpose, CUdeviceptr* memory) {
  const CUresult result = driver().allocate(memory, bytes != 0 ? bytes : 1);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return fail(INGOT_OUT_OF_MEMORY, "out of GPU memory: could not allocate %zu bytes for %s",
                bytes, purpose);
  }
  return check(result, "allocate memory");
}

}  // namespace ingot::cuda

#include "cli/nvidia.h"

#ifdef INGOT_WITH_CUDA

#include <fmt/core.h>
#include <link.h>

#include "backends/cuda/run/driver.h"
#include "backends/cuda/run/library/plan.h"

namespace ingot::cli {
namespace {

std::string path_of(void* library) {
  const link_map* map = nullptr;
  return library != nullptr && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

std::string dotted(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

FoundLibrary find_nvrtc() {
  void* library = cuda::open_nvrtc_library();
  void* function = library != nullptr ? dlsym(library, "nvrtcVersion") : nullptr;
  if (function == nullptr) return {};
  int major = 0;
  int minor = 0;
  reinterpret_cast<int (*)(int*, int*)>(function)(&major, &minor);
  return {path_of(library), fmt::format("{}.{}", major, minor)};
}

}  // namespace

bool has_cuda_back_end() {
  return true;
}

FoundLibrary find_library(NvidiaLibrary library) {
  if (library == NvidiaLibrary::kNvrtc) return find_nvrtc();
  if (library == NvidiaLibrary::kDriver) {
    const int version = cuda::driver().version;
    return {path_of(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD)),
            fmt::format("for CUDA {}.{}", version / 1000, version % 1000 / 10)};
  }
  const bool is_cublas = library == NvidiaLibrary::kCublas;
  const size_t version = is_cublas ? cuda::cublas_version() : cuda::cudnn_version();
  if (version == 0) return {};
  return {path_of(is_cublas ? cuda::open_toolkit_library("libcublasLt.so")
                            : cuda::open_library({"libcudnn.so.9"})),
          dotted(version)};
}

Gpus find_gpus() {
  Gpus gpus;
  int count = 1;  // the driver may be asked only once a device has opened
  for (int index = 0; index < count; ++index) {
    cuda::Device device;
    const Status status = cuda::open_device(index, device);
    if (status.ok()) {
      gpus.usable.push_back(
          fmt::format("cuda:{} is {}, sm_{}", index, device.name, device.architecture));
    } else if (gpus.refusal.empty()) {
      gpus.refusal = status.message();
    }
    if (device.architecture != 0) cuda::driver().device_count(&count);
  }
  return gpus;
}

}  // namespace ingot::cli

#else

namespace ingot::cli {

bool has_cuda_back_end() {
  return false;
}

FoundLibrary find_library(NvidiaLibrary /*library*/) {
  return {};
}

Gpus find_gpus() {
  return {};
}

}  // namespace ingot::cli

#endif

#include "backends/cuda/run/shared_library.h"

#include <glob.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "backends/cuda/run/driver.h"
#include "base/log.h"

namespace ingot::cuda {
namespace {

constexpr int kOpenFlags = RTLD_NOW | RTLD_LOCAL;

// `below` and `name` are glob patterns.
void* open_in(std::string_view folder, const char* below, const char* name) {
  if (!folder.starts_with('/')) return nullptr;
  char pattern[PATH_MAX];
  std::snprintf(pattern, sizeof pattern, "%.*s/%s/%s", static_cast<int>(folder.size()),
                folder.data(), below, name);
  glob_t found{};
  void* library = nullptr;
  if (glob(pattern, 0, nullptr, &found) == 0) {
    for (size_t i = 0; i < found.gl_pathc && library == nullptr; ++i) {
      library = dlopen(found.gl_pathv[i], kOpenFlags);
      log(INGOT_LOG_DEBUG, "%s", library != nullptr ? found.gl_pathv[i] : dlerror());
    }
  }
  globfree(&found);
  return library;
}

std::string_view folder_of(const void* symbol) {
  Dl_info info{};
  if (dladdr(symbol, &info) == 0 || info.dli_fname == nullptr) return {};
  const std::string_view path = info.dli_fname;
  return path.substr(0, path.rfind('/'));
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void* open_under_prefix(std::string_view prefix, const char* name) {
  for (const char* below : {"lib64", "lib", "lib/python3*/*-packages/nvidia/*/lib"}) {
    if (void* library = open_in(prefix, below, name)) return library;
  }
  return nullptr;
}

void* search(const char* name) {
  // Ingot's own library may be in a wheel, beside NVIDIA's, and its program in their bin/. Those
  // come first, as a PyTorch that is imported later must find the releases that it was built for.
  const std::string_view own = folder_of(reinterpret_cast<const void*>(&open_library));
  for (const char* below :
       {"../nvidia/*/lib", "../../nvidia/*/lib", "../lib/python3*/*-packages/nvidia/*/lib"}) {
    if (void* library = open_in(own, below, name)) return library;
  }
  if (void* library = dlopen(name, kOpenFlags)) return library;
  for (const char* prefix : {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"}) {
    if (void* library = open_under_prefix(variable(prefix), name)) return library;
  }
  for (std::string_view path = variable("PATH"); !path.empty();) {
    const std::string_view entry = path.substr(0, path.find(':'));
    path.remove_prefix(entry.size() < path.size() ? entry.size() + 1 : entry.size());
    if (!entry.ends_with("/bin")) continue;
    if (void* library = open_under_prefix(entry.substr(0, entry.size() - 4), name)) return library;
  }
  return open_in("/usr/local", "cuda*/lib64", name);
}

}  // namespace

void* open_library(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (void* library = dlopen(name, kOpenFlags | RTLD_NOLOAD)) return library;
  }
  for (const char* name : names) {
    if (void* library = search(name)) return library;
  }
  return nullptr;
}

void* open_toolkit_library(const char* stem) {
  char cuda12[64];
  char cuda13[64];
  std::snprintf(cuda12, sizeof cuda12, "%s.12", stem);
  std::snprintf(cuda13, sizeof cuda13, "%s.13", stem);
  const int version = driver().version;
  return version != 0 && version < 13000 ? open_library({cuda12}) : open_library({cuda13, cuda12});
}

void* open_nvrtc_library() {
  void* library = open_toolkit_library("libnvrtc.so");
  // NVRTC opens these by name alone, which fails in a folder that the loader does not search.
  if (library != nullptr) {
    open_in(folder_of(dlsym(library, "nvrtcVersion")), ".", "libnvrtc-builtins.so.*.*");
  }
  return library;
}

}  // namespace ingot::cuda

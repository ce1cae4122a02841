// Finds NVIDIA's libraries at run time. What is opened stays open for the life of the process.
#pragma once

#include <dlfcn.h>

#include <initializer_list>

namespace ingot::cuda {

// The first of `names` that is already in the process. Failing that, the first that the loader, a
// CUDA toolkit or a Python environment's nvidia/ packages have. Null if there is none.
void* open_library(std::initializer_list<const char*> names);

// The same for a toolkit library such as "libnvrtc.so", in a release that the driver can run.
void* open_toolkit_library(const char* stem);

// NVRTC, with the built-ins that it needs.
void* open_nvrtc_library();

// Leaves the name in `missing` if the library lacks the function.
template <typename Function>
void find_function(void* library, const char* name, Function*& function, const char*& missing) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) missing = name;
}

// For X-macros that list (member, function) pairs.
#define INGOT_FUNCTION_MEMBER(member, function) decltype(&function) member = nullptr;
#define INGOT_FIND_FUNCTION(member, function) \
  find_function(library, #function, api.member, api.missing);

}  // namespace ingot::cuda

// The files under kernels/, embedded when Ingot is built.
#pragma once

#include <span>

namespace ingot::cuda {

struct KernelFile {
  const char* name;  // its path under kernels/, by which it is included
  const char* text;
};

std::span<const KernelFile> kernel_files();

}  // namespace ingot::cuda

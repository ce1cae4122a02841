// Compiles CUDA source with NVRTC, which is opened at run time and needs no GPU.
#pragma once

#include <string>

namespace ingot::cuda {

// A cubin for `architecture`, such as 86; 90 means sm_90a. The source is C++17, and may include the
// files of kernels/. A failure raises with NVRTC's log. Any thread may call this.
//
// INGOT_DUMP_KERNELS=folder writes each source and cubin there. INGOT_LOG=debug shows each kernel's
// warnings, registers and spills.
std::string compile_cubin(const std::string& source, int architecture);

int nvrtc_version();  // such as 12040

// Names all that decides a cubin apart from its source and architecture.
const std::string& toolchain_identity();

}  // namespace ingot::cuda

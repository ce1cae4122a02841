// The compile half of a build without the CUDA headers.
#include "compiler/backend.h"
#include "compiler/error.h"

namespace ingot::cuda {

std::unique_ptr<Backend> make_backend(const CompileOptions& /*options*/,
                                      const std::string& /*target*/) {
  refuse("cannot compile for an NVIDIA GPU: this copy of Ingot was built without CUDA");
}

}  // namespace ingot::cuda

// Writes the few generated lines that specialise the templates under kernels/.
#pragma once

#include <string>
#include <string_view>

#include "backends/cuda/compile/tactic.h"

namespace ingot::cuda {

// The name of a dtype as stored (`Half`) and as computed with (`float`); see kernels/common.cuh.
const char* storage_type(DType dtype);
const char* value_type(DType dtype);

// `static __device__ R name(V0 in0, V1 in1, ...)`, in value types. It takes a last parameter
// `unsigned* error_word` if `needs_error_word`. Where the result is stored in a half type or as
// codes, activations use the hardware's approximations, whose error is about a half's last place
// at 1.
std::string scalar_function(std::string_view name, const ScalarProgram& program);
std::string result_type(const ScalarProgram& program);  // R: `Unrounded<T>` for codes
bool needs_error_word(const ScalarProgram& program);

// Collects a kernel's parameters as its text mentions them. Each function returns an expression
// that is valid in the kernel's body.
class KernelSource {
 public:
  std::string reads(const TensorRef& tensor);   // const T*
  std::string writes(const TensorRef& tensor);  // T*
  std::string size(const Size& size);           // a literal where it is constant
  std::string error_word();
  std::string tensor_map(TensorMap map);  // const TensorMap*

  // `preamble` goes before the kernel. The caller sets the rest of the launch.
  Launch finish(std::string_view preamble, std::string_view body, int threads,
                int min_blocks_per_multiprocessor = 1) const;

 private:
  std::string add(std::string_view type, Argument argument);

  std::vector<std::string> parameters_;
  std::vector<Argument> arguments_;
};

}  // namespace ingot::cuda

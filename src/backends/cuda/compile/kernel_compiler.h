// Compiles kernels on every core, each distinct source once, through the disk cache.
#pragma once

#include <memory>
#include <string>

#include "compiler/ir/constant.h"
#include "compiler/options.h"

namespace ingot::cuda {

class KernelCompiler {
 public:
  KernelCompiler(int architecture, const CompileOptions& options);
  KernelCompiler(const KernelCompiler&) = delete;
  KernelCompiler& operator=(const KernelCompiler&) = delete;
  ~KernelCompiler();  // drops what has not started

  // Starts on `source` in the background, after those requested earlier.
  void request(const std::string& source);
  // Waits for it. One source always gives the same object. Raises if it does not compile.
  ConstantPtr cubin(const std::string& source);

 private:
  class Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace ingot::cuda

// Ingot inside libtorch. Failures throw ingot::Error.
//
// Loading this library registers the class that holds an engine, so that torch::jit::load opens the
// modules made here and by Python's `model.save(path, format="torchscript")`.
#ifndef INGOT_TORCH_HPP
#define INGOT_TORCH_HPP

#include <torch/csrc/jit/api/module.h>

#include <string>
#include <utility>
#include <vector>

#include "ingot/ingot.hpp"

namespace ingot::libtorch {

// Names and values, as ingot_compiler_set_option takes them.
using Options = std::vector<std::pair<std::string, std::string>>;

// Compiles `forward` for the shapes and dtypes of `inputs`, and by default for their device. The
// result is called in the same way, and torch::jit::save stores it. `module` is left unchanged.
INGOT_API torch::jit::Module compile(const torch::jit::Module& module,
                                     const std::vector<at::Tensor>& inputs,
                                     const Options& options = {});

// Runs the operators that a file leaves to PyTorch: put it in LoadOptions::handlers. `device` is
// the model's and must outlive it. On a GPU, run the model on PyTorch's current stream.
INGOT_API ingot_host_handler handler(const ingot_device* device);

}  // namespace ingot::libtorch

#endif  // INGOT_TORCH_HPP

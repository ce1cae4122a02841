// From a graph of logical tensors to steps on memory.
#pragma once

#include <map>
#include <string>

#include "compiler/backend.h"

namespace ingot {

// The buffers that an engine's plans have in common.
class SharedBuffers {
 public:
  TensorRef constant(const ConstantPtr& value);
  TensorRef state(const std::string& name, const ConstantPtr& initial);

 private:
  std::map<ConstantPtr, TensorRef> constants_;
  std::map<std::string, TensorRef> states_;
};

// `graph` holds only what the back end has kernels for. The caller names the plan's method.
Plan lower(const Graph& graph, Backend& backend, SharedBuffers& buffers);

}  // namespace ingot

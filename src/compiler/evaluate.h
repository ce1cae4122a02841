// Runs a graph at compile time, through the same back ends and runtime that run a file.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/options.h"
#include "ingot/runtime.h"

namespace ingot {

// Builds a program once, for many calls of its methods.
class Evaluator {
 public:
  Evaluator(const Program& program, const CompileOptions& options,
            std::span<const ingot_host_handler> handlers = {});
  ~Evaluator();

  bool accepts(size_t method, const std::vector<ConstantPtr>& inputs);
  std::vector<ConstantPtr> run(size_t method, const std::vector<ConstantPtr>& inputs);

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

// The graph's outputs for `inputs`, by `build_engine` alone, on the device that `options` names.
std::vector<ConstantPtr> evaluate(const Graph& graph, const std::vector<ConstantPtr>& inputs = {},
                                  const CompileOptions& options = {});

// The elements of an expression of constants.
ConstantPtr compute(Value value, const CompileOptions& options);

}  // namespace ingot

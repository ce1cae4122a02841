// A compiled graph, before its memory is laid out and it is written to a file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/plan/tensor_ref.h"

namespace ingot {

enum class StepKind : uint8_t {
  kKernel,
  kReadSize,   // as Op::kReadSize
  kHostCall,   // as Op::kHostCall
  kJump,       // to `target`; what is live across a backward jump stays so for the whole loop
  kJumpUnless  // the one bool in inputs[0] is true
};

struct Step {
  StepKind kind = StepKind::kKernel;
  std::string kernel;  // what the back end's run half dispatches on
  std::vector<TensorRef> inputs;
  std::vector<TensorRef> outputs;  // all that it writes, scratch included
  Attributes attributes;
  ScalarProgram program;
  int target = 0;

  // For reports and profiles.
  std::string label;  // the operation and the tactic chosen for it
  OriginPtr origin;
  Size flops;
};

struct PlanTensor {
  std::string name;
  TensorRef tensor;  // dense, and the whole of its Storage::kInput or Storage::kOutput buffer
  bool is_mutated = false;
};

struct Plan {
  std::string method;  // a method's variants are its plans, in order
  std::vector<PlanTensor> inputs;
  std::vector<PlanTensor> outputs;
  std::vector<Guard> guards;
  std::vector<Step> steps;
};

struct CompiledEngine {
  ingot_device_kind device = INGOT_CPU;
  std::string target;
  uint32_t version = 0;  // of the back end's kernels and their attributes
  Attributes attributes;
  // Arena memory is not reused for this many steps after its last use, which lets a device run
  // nearby steps side by side.
  int reuse_distance = 0;
  std::vector<Plan> plans;
};

}  // namespace ingot

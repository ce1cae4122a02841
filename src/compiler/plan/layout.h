// A plan with its sizes flattened, its tensors numbered and its memory laid out.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/plan/size_table.h"
#include "compiler/plan/stages.h"

namespace ingot {

struct PlacedTensor {
  const Buffer* buffer = nullptr;
  DType dtype = DType::kFloat32;
  SizeId offset = 0;
  std::vector<SizeId> shape;
  std::vector<SizeId> strides;

  uint32_t stage = 0;
  bool is_static = true;
  // In an arena only.
  uint32_t arena = 0;
  SizeId buffer_start = 0;
  SizeId buffer_bytes = 0;
};

struct StepOperands {
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

struct PlanLayout {
  Stages stages;
  SizeTable sizes;                    // beginning with the symbols of `stages`
  std::vector<PlacedTensor> tensors;  // in order of stage
  StepOperands ports;
  std::vector<StepOperands> steps;
  std::vector<SizeId> arena_bytes;  // by stage
};

// The result points to `plan`'s buffers.
PlanLayout lay_out(const Plan& plan, int reuse_distance);

}  // namespace ingot

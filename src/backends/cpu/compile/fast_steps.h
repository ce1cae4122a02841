// What the steps of a tuned product and convolution share. See run/fast/epilogue.h.
#pragma once

#include <vector>

#include "compiler/backend.h"

namespace ingot::cpu::fast {

// The steps of one operation, as they are gathered.
struct StepList {
  OriginPtr origin;
  std::vector<Step> steps;

  // Adds a step that copies `tensor` into a dense one, which it gives.
  TensorRef dense_copy(const TensorRef& tensor, DType dtype);
  // Adds the last step. Its first two inputs are the kernel's own and the rest its program's, and
  // those and its output have the channels last. What the registers can do leaves the program.
  void add_with_epilogue(Step step);
};

// [every axis but the last, the last], if that needs no copy.
std::optional<TensorRef> as_matrix(const TensorRef& tensor);

// Whether a tensor is bfloat16 in whole pairs along its last axis. Where both factors are, the
// kernels take the left one as it is.
bool has_pair_rows(const TensorRef& tensor);

std::vector<Step> select_conv(const Operation& operation);
LayoutRules conv_layout_rules(const Node& node);

}  // namespace ingot::cpu::fast

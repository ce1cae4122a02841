// What the steps of a tuned product and convolution share. See run/fast/epilogue.h.
#pragma once

#include <vector>

#include "compiler/backend.h"

namespace ingot::cpu::fast {

inline constexpr Key<bool> kHasBias{"has_bias"};

// The steps of one operation, as they are gathered.
struct StepList {
  OriginPtr origin;
  std::vector<Step> steps;

  // Adds a step that copies `tensor` into a dense one, which it gives.
  TensorRef dense_copy(const TensorRef& tensor, DType dtype);
  // Adds the last step. Its first `own_count` inputs are the kernel's own and the rest its
  // program's, and those and its output have the channels last. What the registers can do leaves
  // the program.
  void add_with_epilogue(Step step, int own_count = 2, bool is_late = false);
};

// Appends to the step's inputs and attributes the part of an epilogue that the registers can do,
// and gives it the rest as its program. `inputs[i]` is the epilogue's input i + 1.
void peel_epilogue(const ScalarProgram& program, const std::vector<TensorRef>& inputs, Step& step,
                   bool is_late);

// [every axis but the last, the last], if that needs no copy.
std::optional<TensorRef> as_matrix(const TensorRef& tensor);

// Whether a tensor is bfloat16 in whole pairs along its last axis. Where both factors are, the
// kernels take the left one as it is.
bool has_pair_rows(const TensorRef& tensor);

// `square` is one of `possible_squares`. Without it, a cost model chooses.
std::vector<Step> select_conv(const Operation& operation, std::optional<int> square = {});
// Zero for the direct sum, and then the sides of Winograd's squares. Empty for other operations.
std::vector<int> possible_squares(const Operation& operation);
LayoutRules conv_layout_rules(const Node& node);
// [N, C, spatial...] as [N, D, H, W, C].
TensorRef as_image(const TensorRef& tensor);
// Pads a list that has an entry for each of two spatial axes.
Ints for_three_axes(Ints values, int64_t first);

Graph join_bottlenecks(const Graph& graph);
bool is_bottleneck(Op op, const Attributes& attributes);
LayoutRules bottleneck_layout_rules(const Node& node);
std::vector<Step> select_bottleneck(const Operation& operation);

}  // namespace ingot::cpu::fast

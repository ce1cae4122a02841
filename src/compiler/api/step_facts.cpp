#include "compiler/api/step_facts.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/passes/node_precisions.h"
#include "compiler/plan/lifetimes.h"

namespace ingot {
namespace {

std::string precision_of(const Step& step) {
  if (step.outputs.empty()) return "";
  if (step.flops.hint() == 0 || step.inputs.empty()) return precision_name(step.outputs[0].dtype);
  if (step.attributes.get(attr::kBits) == 4) return "int4";
  // A bias is a constant too, but is repeated along some axis.
  for (const TensorRef& input : step.inputs) {
    if (input.is_constant() && input.rank() > 1 && input.is_dense(input.order())) {
      return precision_name(input.dtype);
    }
  }
  return precision_name(step.inputs[0].dtype);
}

std::string shape_of(const TensorRef& tensor) {
  std::string text;
  for (const Size& size : tensor.shape) {
    text += (text.empty() ? "" : "x") + std::to_string(size.hint());
  }
  return text.empty() ? "scalar" : text;
}

}  // namespace

std::vector<StepFacts> find_step_facts(const Plan& plan) {
  std::vector<StepFacts> all(plan.steps.size());
  // A concatenation's buffer has a writer for each part.
  std::unordered_map<const Buffer*, std::vector<int>> writers;
  for (int index = 0; index < all.size(); ++index) {
    const Step& step = plan.steps[index];
    std::vector<int>& after = all[index].after;
    for (const TensorRef& input : step.inputs) {
      const std::vector<int>& found = writers[input.buffer.get()];
      after.insert(after.end(), found.begin(), found.end());
    }
    std::sort(after.begin(), after.end());
    after.erase(std::unique(after.begin(), after.end()), after.end());
    for (const TensorRef& output : step.outputs) {
      std::vector<int>& earlier = writers[output.buffer.get()];
      if (element_count(output.shape) * size_of(output.dtype) == output.buffer->bytes)
        earlier.clear();
      earlier.push_back(index);
    }
    all[index].precision = precision_of(step);
    if (!step.outputs.empty()) all[index].result = shape_of(step.outputs[0]);
  }
  for (const Lifetime& lifetime : find_lifetimes(plan.steps, /*reuse_distance=*/0)) {
    const int64_t bytes = lifetime.buffer->bytes.hint();
    for (int index = lifetime.first; index <= lifetime.last; ++index)
      all[index].live_bytes += bytes;
  }
  return all;
}

}  // namespace ingot

// Joins a depthwise convolution with the pointwise ones beside it. See run/fast/bottleneck.cpp.
#include <algorithm>

#include "backends/cpu/compile/fast_steps.h"
#include "backends/cpu/compile/steps.h"
#include "backends/cpu/run/fast/depthwise.h"
#include "backends/cpu/run/fast/strip.h"
#include "compiler/passes/rewriter.h"

namespace ingot::cpu::fast {
namespace {

constexpr const char* kKernel = "bottleneck";
constexpr Key<bool> kExpands{"expands"};
constexpr Key<bool> kProjects{"projects"};
constexpr Key<ScalarFn> kFunction{"function"};

// A smaller tensor stays in the second-level cache anyway.
constexpr int64_t kMinWideBytes = 512 << 10;
// Every line passes over all of a pointwise convolution's weights.
constexpr int64_t kMaxWeightBytes = 128 << 10;

// As the kernel holds it.
int64_t typical_bytes(Value value) {
  return element_count(value.shape()).hint() * size_of(DType::kFloat32);
}

bool is_planar_conv(const Node& node) {
  return node.op == Op::kConv && node.inputs[0].rank() == 4 &&
         compute_type(node.inputs[0].dtype()) == DType::kFloat32 &&
         node.inputs[1].op() == Op::kConstant;
}

bool is_small_pointwise(const Node& node) {
  if (!is_planar_conv(node)) return false;
  const Value x = node.inputs[0];
  const Value weight = node.inputs[1];
  return node.get(attr::kGroups) == 1 && weight.size(1) == 1 && weight.size(2) == 1 &&
         node.get(attr::kStrides) == Ints{1, 1} && node.get(attr::kPadBefore) == Ints{0, 0} &&
         x.size(2) == node.result().size(2) && x.size(3) == node.result().size(3) &&
         typical_bytes(weight) <= kMaxWeightBytes;
}

bool is_depthwise(const Node& node) {
  if (!is_planar_conv(node)) return false;
  const Value weight = node.inputs[1];
  return weight.size(0) == node.get(attr::kGroups) && weight.size(3) == 1 &&
         weight.size(1).value() <= kMaxDepthwiseLines && node.get(attr::kDilations)[0] == 1;
}

// If a node's epilogue is a bias and an activation that the kernel knows, gives that bias as
// [C], and adds the activation to `attributes` under `prefix`.
Value take_finish(Builder& builder, const Node& node, const std::string& prefix,
                  Attributes& attributes) {
  if (node.inputs.size() != node.own_input_count() + 1) return {};
  const Value term = node.inputs.back();
  const Size& channels = term.size(1);
  if (term.op() != Op::kBroadcast || term.node->inputs[0].shape() != Shape{1, channels, 1, 1}) {
    return {};
  }
  Step peeled;
  peel_epilogue(node.program, {temporary(term.dtype(), {1, channels})}, peeled,
                is_half(term.dtype()));
  if (!peeled.attributes.get(kHasBias)) return {};
  if (const auto& rest = peeled.program.instrs; rest.size() > 1) {
    if (rest.size() != 2 || !is_inner_function(rest[1].fn)) return {};
    peeled.attributes.set(kFunction, rest[1].fn);
  }
  for (const auto& [name, value] : peeled.attributes.entries())
    attributes.set(prefix + name, value);
  return builder.reshape(term.node->inputs[0], {channels});
}

bool is_worth_hiding(const Rewriter& rewriter, Value wide) {
  return rewriter.use_count(wide) == 1 &&
         typical_bytes(wide) >= kMinWideBytes * std::max<int64_t>(wide.size(0).hint(), 1);
}

// `last` with other inputs of its own.
Value replace(Builder& builder, const Node& last, std::vector<Value> inputs,
              Attributes attributes) {
  inputs.insert(inputs.end(), last.inputs.begin() + last.own_input_count(), last.inputs.end());
  attributes.set(attr::kName, kKernel);
  return builder
      .add({Op::kCustom, std::move(inputs), last.results, std::move(attributes), last.program})
      .result();
}

Value join_expansion(Rewriter& rewriter, const Node& node) {
  if (!is_depthwise(node) || !is_worth_hiding(rewriter, node.inputs[0])) return {};
  const Node& expansion = *node.inputs[0].node;
  if (!is_small_pointwise(expansion)) return {};
  Attributes attributes = node.attributes;
  const Value bias = take_finish(rewriter, expansion, "expanded_", attributes);
  if (!bias) return {};
  return replace(rewriter, node, {expansion.inputs[0], node.inputs[1], expansion.inputs[1], bias},
                 attributes.set(kExpands, true));
}

Value join_projection(Rewriter& rewriter, const Node& node) {
  if (!is_small_pointwise(node) || rewriter.use_count(node.inputs[0]) != 1) return {};
  const Node& filter = *node.inputs[0].node;
  const bool joins = is_bottleneck(filter.op, filter.attributes)
                         ? !filter.get(kProjects)
                         : is_depthwise(filter) && is_worth_hiding(rewriter, node.inputs[0]);
  if (!joins) return {};
  Attributes attributes = filter.attributes;
  const Value bias = take_finish(rewriter, filter, "filtered_", attributes);
  if (!bias) return {};
  std::vector<Value> inputs(filter.inputs.begin(), filter.inputs.end() - 1);
  inputs.insert(inputs.end(), {bias, node.inputs[1]});
  return replace(rewriter, node, std::move(inputs), attributes.set(kProjects, true));
}

TensorRef flattened(const TensorRef& weight) {
  return *weight.reshaped({weight.size(0), weight.size(1) * weight.size(2) * weight.size(3)});
}

}  // namespace

bool is_bottleneck(Op op, const Attributes& attributes) {
  return op == Op::kCustom && attributes.get(attr::kName) == kKernel;
}

Graph join_bottlenecks(const Graph& graph) {
  return rewrite(graph, {{"join expansion", join_expansion}, {"join projection", join_projection}});
}

LayoutRules bottleneck_layout_rules(const Node& node) {
  const Ints order = channels_last(4);
  std::vector<LayoutRule> inputs(node.own_input_count(), {{}, Packing::kDense});
  inputs[0] = {order, Packing::kInner};
  return {std::move(inputs), {{order, Packing::kRows}}};
}

std::vector<Step> select_bottleneck(const Operation& operation) {
  Step step = kernel_step(operation, kKernel);
  const TensorRef& filter = operation.inputs[1];
  step.attributes.set(attr::kWindow, {1, filter.size(1).value(), filter.size(2).value()});
  for (const Key<Ints> key : {attr::kStrides, attr::kDilations}) {
    step.attributes.set(key, for_three_axes(operation.get(key), 1));
  }
  step.attributes.set(attr::kPadBefore, for_three_axes(operation.get(attr::kPadBefore), 0));

  const int own_count = operation.own_input_count();
  for (int index = 0; index < step.inputs.size(); ++index) {
    TensorRef& input = step.inputs[index];
    if (input.rank() == 1) continue;
    input = index == 0 || index >= own_count ? as_image(input) : flattened(input);
  }
  step.outputs[0] = as_image(step.outputs[0]);

  const auto pixels = [](const TensorRef& image) {
    return image.size(0) * image.size(2) * image.size(3);
  };
  const Size outputs = pixels(step.outputs[0]);
  step.flops = 2 * outputs * element_count(filter.shape);
  if (operation.get(kExpands)) {
    step.flops = step.flops + 2 * pixels(step.inputs[0]) * element_count(step.inputs[2].shape);
  }
  if (operation.get(kProjects)) {
    step.flops = step.flops + 2 * outputs * element_count(step.inputs[own_count - 1].shape);
  }

  StepList list{operation.origin};
  list.add_with_epilogue(std::move(step), own_count, is_half(filter.dtype));
  return std::move(list.steps);
}

}  // namespace ingot::cpu::fast

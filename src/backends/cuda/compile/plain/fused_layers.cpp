#include "backends/cuda/compile/plain/fused_layers.h"

#include <algorithm>

#include "backends/cuda/compile/kernel_source.h"

namespace ingot::cuda {
namespace {

// [images, channels], perhaps with further axes of size one.
bool is_vector_per_image(Value value, const Size& images) {
  return value.rank() >= 2 && value.size(0) == images &&
         std::all_of(value.shape().begin() + 2, value.shape().end(),
                     [](const Size& size) { return size == 1; });
}

// The node behind any reshapes of `value`, if nothing else needs it.
const Node* private_source(Rewriter& rewriter, Value value, const Size& images) {
  while (rewriter.use_count(value) == 1 && is_vector_per_image(value, images)) {
    if (value.op() != Op::kReshape) return value.node;
    value = value.node->inputs[0];
  }
  return nullptr;
}

bool is_dense_layer(const Node* node) {
  if (node == nullptr || (node->op != Op::kConv && node->op != Op::kMatMul)) return false;
  const Value weight = node->inputs[1];
  if (weight.op() != Op::kConstant || !is_float(weight.dtype()) ||
      node->results[0].dtype != weight.dtype() ||
      element_count(weight.shape()) != weight.size(0) * weight.size(-1)) {
    return false;
  }
  if (node->op == Op::kMatMul) return weight.rank() == 2 && node->inputs[0].rank() == 2;
  return node->get(attr::kGroups) == 1 && node->get(attr::kPadBefore) == Ints{0, 0};
}

bool is_image_average(const Node* node) {
  return node != nullptr && node->op == Op::kReduce && node->program.empty() &&
         node->get(attr::kReduction) == Reduction::kMean && node->inputs[0].rank() == 4 &&
         node->get(attr::kAxes) == Ints{2, 3};
}

// The map's program with input `gate` moved to the front.
ScalarProgram with_gate_first(ScalarProgram program, int gate) {
  for (ScalarInstr& instr : program.instrs) {
    if (instr.fn != ScalarFn::kInput || instr.operands[0] > gate) continue;
    instr.operands[0] = instr.operands[0] == gate ? 0 : instr.operands[0] + 1;
  }
  return program;
}

Value fuse_at(Rewriter& rewriter, const Node& map, int gate) {
  const Value stretched = map.inputs[gate];
  if (stretched.op() != Op::kBroadcast || stretched.rank() != 4 ||
      rewriter.use_count(stretched) != 1) {
    return {};
  }
  const Size& images = stretched.size(0);
  const Node* second = private_source(rewriter, stretched.node->inputs[0], images);
  if (!is_dense_layer(second)) return {};
  const Node* first = private_source(rewriter, second->inputs[0], images);
  if (!is_dense_layer(first)) return {};
  const Node* average = private_source(rewriter, first->inputs[0], images);
  if (!is_image_average(average)) return {};
  const Value x = average->inputs[0];
  if (x.type() != stretched.type() || second->inputs[1].size(0) != x.size(1) ||
      compute_type(x.dtype()) != DType::kFloat32) {
    return {};
  }

  Node fused = {.op = Op::kCustom, .inputs = {x}, .results = map.results};
  for (const Node* layer : {first, second}) {
    const Value weight = layer->inputs[1];
    fused.inputs.push_back(rewriter.reshape(weight, {weight.size(0), weight.size(-1)}));
  }
  for (const Node* layer : {first, second}) {
    for (size_t i = 2; i < layer->inputs.size(); ++i) {
      fused.inputs.push_back(
          rewriter.reshape(layer->inputs[i], {images, layer->inputs[1].size(0)}));
    }
  }
  for (int i = 0; i < map.inputs.size(); ++i) {
    if (i != gate) fused.inputs.push_back(map.inputs[i]);
  }
  fused.attributes.set(attr::kName, kSqueezeExcite)
      .set(kFirstEpilogue, words_of(first->program))
      .set(kSecondEpilogue, words_of(second->program));
  fused.program = with_gate_first(map.program, gate);
  return rewriter.add(std::move(fused)).result();
}

Value fuse_squeeze_excite(Rewriter& rewriter, const Node& node) {
  if (node.op != Op::kMap || needs_error_word(node.program) ||
      node.program.input_count() != node.inputs.size()) {
    return {};
  }
  for (int gate = 0; gate < node.inputs.size(); ++gate) {
    if (const Value fused = fuse_at(rewriter, node, gate)) return fused;
  }
  return {};
}

bool is_half_conv_of_constant(const Node& node) {
  return node.op == Op::kConv && node.inputs[0].rank() == 4 && is_half(node.inputs[0].dtype()) &&
         node.inputs[1].op() == Op::kConstant;
}

Value fuse_expand_depthwise(Rewriter& rewriter, const Node& depthwise) {
  constexpr int64_t kMostDepth = 192;  // a warp keeps its weights in registers
  if (!is_half_conv_of_constant(depthwise)) return {};
  const Value wide = depthwise.inputs[0];
  const Node& expand = *wide.node;
  const int64_t channels = depthwise.get(attr::kGroups);
  if (wide.size(1) != channels || depthwise.result().size(1) != channels || channels % 8 != 0 ||
      !is_half_conv_of_constant(expand) || !is_dense_layer(&expand) ||
      rewriter.use_count(wide) != 1) {
    return {};
  }
  const Value x = expand.inputs[0];
  const int64_t depth = expand.inputs[1].size(3).value();
  if (expand.get(attr::kStrides) != Ints{1, 1} || x.size(2) != wide.size(2) ||
      x.size(3) != wide.size(3) || depth == 0 || depth % 8 != 0 || depth > kMostDepth) {
    return {};
  }
  Node fused = {Op::kCustom,
                {x, expand.inputs[1], depthwise.inputs[1]},
                depthwise.results,
                depthwise.attributes,
                depthwise.program};
  for (const Node* layer : {&expand, &depthwise}) {
    fused.inputs.insert(fused.inputs.end(), layer->inputs.begin() + 2, layer->inputs.end());
  }
  fused.attributes.set(attr::kName, kExpandDepthwise).set(kFirstEpilogue, words_of(expand.program));
  return rewriter.add(std::move(fused)).result();
}

}  // namespace

Ints words_of(const ScalarProgram& program) {
  Ints words;
  for (const ScalarInstr& instr : program.instrs) {
    const auto [a, b, c] = instr.operands;
    words.push_back(static_cast<int64_t>(instr.fn) | static_cast<int64_t>(instr.dtype) << 8 |
                    int64_t{a} << 16 | int64_t{b} << 32 | int64_t{c} << 48);
    words.push_back(instr.bits);
  }
  return words;
}

ScalarProgram program_from(const Ints& words) {
  ScalarProgram program;
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    const auto field = [&](int shift) { return static_cast<uint16_t>(words[i] >> shift); };
    program.instrs.push_back({static_cast<ScalarFn>(field(0) & 0xff),
                              static_cast<DType>(field(0) >> 8),
                              {field(16), field(32), field(48)},
                              words[i + 1]});
  }
  return program;
}

Graph fuse_small_layers(const Graph& graph) {
  return rewrite(graph, {{"squeeze and excite", fuse_squeeze_excite},
                         {"expand and depthwise", fuse_expand_depthwise}});
}

}  // namespace ingot::cuda

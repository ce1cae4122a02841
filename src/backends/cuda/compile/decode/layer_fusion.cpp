// A layer on a few rows takes in the norm before it, and the layer that gates it.
#include <algorithm>

#include "backends/cuda/compile/decode/fusions.h"
#include "compiler/passes/patterns.h"

namespace ingot::cuda::decode {
namespace {

// A thread keeps its share of the row, the weight and the bias in registers.
constexpr int64_t kWidestNorm = 8192;

bool is_streamed_layer(const Node& node) {
  if (node.op != Op::kMatMul && node.op != Op::kQuantizedMatMul) return false;
  const auto weights = std::span(node.inputs).subspan(1, node.own_input_count() - 1);
  return std::ranges::all_of(weights, [](Value x) { return x.op() == Op::kConstant; }) &&
         can_stream(node.inputs[0].type(), weights.front().shape(), weights.back().shape(),
                    node.get(attr::kBits));
}

// Each reader computes the norm again, which costs less than a kernel does.
bool is_absorbed_norm(const Uses& uses, Value value) {
  const auto absorbs = [](const Use& use) {
    return use.operand == 0 && is_streamed_layer(*use.node);
  };
  return value.op() == Op::kNorm && value.node->program.empty() && !uses.is_root(value) &&
         known_less_equal(value.size(-1), kWidestNorm) &&
         std::ranges::all_of(uses.of(value), absorbs);
}

bool can_gate(const Uses& uses, const Node& layer, Value operand) {
  const Node& gate = *operand.node;
  if (gate.op != layer.op || gate.inputs[0] != layer.inputs[0] || uses.count(operand) != 1 ||
      !is_streamed_layer(gate)) {
    return false;
  }
  for (int i = 1; i < layer.own_input_count(); ++i) {
    if (gate.inputs[i].type() != layer.inputs[i].type()) return false;
  }
  return layer.program.instrs.size() + gate.program.instrs.size() + 3 <= kMaxScalarInstrs &&
         layer.program.input_count() + gate.program.input_count() <= kMaxScalarInputs;
}

// The operand of `layer`'s epilogue that is a like layer on the same input, or zero.
int gate_operand(const Uses& uses, const Node& layer) {
  for (int i = layer.own_input_count(); i < layer.inputs.size(); ++i) {
    if (can_gate(uses, layer, layer.inputs[i])) return i;
  }
  return 0;
}

bool is_gate(const Uses& uses, const Node& layer) {
  const Node* user = uses.only_user(layer.result());
  if (user == nullptr || !is_streamed_layer(*user)) return false;
  const int operand = gate_operand(uses, *user);
  return operand != 0 && user->inputs[operand] == layer.result();
}

// `layer`'s epilogue with the gate's in place of its input `number`.
ScalarProgram gated_program(const Node& layer, const Node& gate, int number) {
  const DType dtype = layer.inputs[0].dtype();
  ScalarProgram program;
  std::vector<int> inputs = {program.add_input(0, dtype)};
  const auto add_operands = [&](const Node& node, std::vector<int>& list, int first, int skipped) {
    for (int i = node.own_input_count(), next = first; i < node.inputs.size(); ++i, ++next) {
      const DType own = next == skipped ? DType::kFloat32 : node.inputs[i].dtype();
      list.push_back(program.add_input(next, own));
    }
  };
  add_operands(layer, inputs, 1, number);
  int& gated = inputs[number];
  if (dtype != DType::kFloat32) gated = program.add_cast(gated, dtype);
  if (!gate.program.empty()) {
    std::vector<int> gate_inputs = {gated};
    add_operands(gate, gate_inputs, static_cast<int>(inputs.size()), -1);
    gated = program.add_program(gate.program, gate_inputs);
  }
  program.add_program(layer.program, inputs);
  return program;
}

Value fuse_layer(Rewriter& b, const Node& node) {
  const Uses& uses = b.original_uses();
  const Node& original = b.original();
  if (!is_streamed_layer(original) || is_gate(uses, original)) return {};
  const bool normalizes = is_absorbed_norm(uses, original.inputs[0]);
  const int gate_at = gate_operand(uses, original);
  if (!normalizes && gate_at == 0) return {};

  const int own_count = node.own_input_count();
  Node fused = node;
  fused.op = Op::kCustom;
  fused.inputs.resize(own_count);
  std::vector<Value> operands(node.inputs.begin() + own_count, node.inputs.end());
  if (gate_at != 0) {
    const Node& gate = *node.inputs[gate_at].node;
    const int number = gate_at - own_count + 1;
    fused.program = gated_program(node, gate, number);
    fused.attributes.set(kGateInput, number);
    fused.inputs.insert(fused.inputs.end(), gate.inputs.begin() + 1,
                        gate.inputs.begin() + own_count);
    operands[number - 1] = b.full(node.results[0].shape, 0, DType::kFloat32);
    operands.insert(operands.end(), gate.inputs.begin() + own_count, gate.inputs.end());
  }
  if (normalizes) {
    const Node& norm = *node.inputs[0].node;
    fused.inputs[0] = norm.inputs[0];
    fused.inputs.insert(fused.inputs.end(), {norm.inputs[1], norm.inputs[2]});
    fused.attributes.set(kNormalizes, true)
        .set(attr::kEpsilon, norm.get(attr::kEpsilon))
        .set(attr::kCentered, norm.get(attr::kCentered));
  }
  fused.inputs.insert(fused.inputs.end(), operands.begin(), operands.end());
  const Size flops = element_count(node.results[0].shape) * node.inputs[0].size(-1) * 2;
  fused.attributes.set(attr::kName, kFusedLayer)
      .set(attr::kFlops, {flops * (gate_at != 0 ? 2 : 1)});
  return b.add(std::move(fused)).result();
}

}  // namespace

Graph fuse_layers(const Graph& graph) {
  return rewrite(graph, {{"norm and gate into a layer", fuse_layer}});
}

}  // namespace ingot::cuda::decode

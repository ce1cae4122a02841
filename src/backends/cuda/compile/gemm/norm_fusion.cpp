#include "backends/cuda/compile/gemm/norm_fusion.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/passes/literals.h"
#include "compiler/passes/rewriter.h"

namespace ingot::cuda::gemm {
namespace {

// Every tile of a reader loads all of its rows' moments, which stops paying for very wide rows.
constexpr int64_t kMostChannels = 2048;
// What normalising adds to an epilogue.
constexpr int kAddedInputs = 3;
constexpr int kAddedInstrs = 24;

bool is_layer(const Node& node) {
  return node.op == Op::kMatMul && node.inputs[1].op() == Op::kConstant &&
         node.inputs[1].rank() == 2 && is_half(node.inputs[1].dtype()) &&
         element_count(node.inputs[1].shape()) != 0;
}

bool is_bare_norm(const Node& node) {
  if (node.op != Op::kNorm || !node.program.empty() || !is_half(node.result().dtype()))
    return false;
  const Size& channels = node.result().size(-1);
  return literal_value(node.inputs[1]) == 1 && literal_value(node.inputs[2]) == 0 &&
         known_less_equal(channels, kMostChannels) && is_multiple_of(channels, kColumnsPerMoment);
}

struct Fusions {
  std::unordered_set<const Node*> writers;       // of moments
  std::unordered_map<const Node*, int> readers;  // with the operand that they normalise
};

Fusions find_fusions(const Graph& graph) {
  const Uses uses(graph);
  Fusions fusions;
  const auto can_normalize = [&](const Use& use) {
    const Node& reader = *use.node;
    return is_layer(reader) && !fusions.readers.contains(&reader) &&
           std::count(reader.inputs.begin(), reader.inputs.end(), reader.inputs[use.operand]) ==
               1 &&
           reader.inputs.size() + kAddedInputs <= kMaxScalarInputs &&
           reader.program.instrs.size() + reader.inputs.size() + kAddedInstrs <= kMaxScalarInstrs;
  };
  for (const NodePtr& norm : uses.live_nodes()) {
    if (!is_bare_norm(*norm) || !is_layer(*norm->inputs[0].node)) continue;
    const std::vector<Use>& readers = uses.of(norm->result());
    if (uses.is_root(norm->result()) ||
        !std::all_of(readers.begin(), readers.end(), can_normalize)) {
      continue;
    }
    fusions.writers.insert(norm->inputs[0].node);
    for (const Use& use : readers) fusions.readers[use.node] = use.operand;
  }
  return fusions;
}

// Of the weights as they are rounded, so that a row's mean cancels exactly.
ConstantPtr row_sums(const Constant& weights) {
  const int64_t depth = weights.shape[1];
  std::vector<float> sums(weights.shape[0]);
  for (size_t row = 0; row < sums.size(); ++row) {
    double sum = 0;
    for (int64_t i = 0; i < depth; ++i) sum += weights.element(row * depth + i);
    sums[row] = static_cast<float>(sum);
  }
  return copy_constant(DType::kFloat32, {weights.shape[0]}, sums.data());
}

void read_moments(Builder& builder, Node& fused, int operand) {
  const Node& norm = *fused.inputs[operand].node;
  const Value raw = norm.inputs[0];
  fused.inputs[operand] = raw;
  fused.inputs.insert(fused.inputs.begin() + 2, raw.node->result(1));
  if (operand == 0 && norm.get(attr::kCentered)) {
    const Constant& weights = *fused.inputs[1].node->get(attr::kValue);
    fused.inputs.insert(fused.inputs.begin() + 3, builder.constant(row_sums(weights)));
  }
  fused.attributes.set(kNormalized, operand)
      .set(attr::kEpsilon, norm.get(attr::kEpsilon))
      .set(attr::kCentered, norm.get(attr::kCentered));
}

TensorType moments_of(const Shape& shape) {
  return {DType::kFloat32,
          {floor_div(shape.back(), kColumnsPerMoment),
           element_count({shape.begin(), shape.end() - 1}), 2}};
}

}  // namespace

Graph fuse_norms_into_matmuls(const Graph& graph) {
  const Fusions fusions = find_fusions(graph);
  const auto fuse = [&](Rewriter& rewriter, const Node& node) -> Value {
    const auto reader = fusions.readers.find(&rewriter.original());
    const bool writes = fusions.writers.contains(&rewriter.original());
    if (reader == fusions.readers.end() && !writes) return {};

    Node fused = node;
    fused.op = Op::kCustom;
    fused.attributes.set(attr::kName, kMatMulWithNorms)
        .set(kNormalized, kNothing)
        .set(attr::kFlops, {element_count(node.result().shape()) * node.inputs[1].size(1) * 2});
    if (reader != fusions.readers.end()) read_moments(rewriter, fused, reader->second);
    if (writes) fused.results.push_back(moments_of(node.result().shape()));
    return rewriter.add(std::move(fused)).result();
  };
  return rewrite(graph, {{"norm into products", fuse}});
}

}  // namespace ingot::cuda::gemm

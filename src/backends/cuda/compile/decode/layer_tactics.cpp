// Layers on a few rows, and layers with quantised weights on any number.
#include <algorithm>

#include "backends/cuda/compile/decode/fusions.h"
#include "backends/cuda/compile/decode/tactics.h"

namespace ingot::cuda::decode {
namespace {

constexpr int64_t kMostRows = 4;
constexpr int64_t kFewestChainedWeights = 4 << 20;
constexpr int64_t kMostInputBytes = 56 << 10;  // of all rows, in shared memory
constexpr int64_t kMostSumBytes = 8 << 10;
constexpr int64_t kTileColumns = 4;  // as kernels/decode/weight_stream.cuh has it
constexpr int64_t kVectorBytes = 16;
// What a multiprocessor needs beside the blocks' rings, for the kernels that run between layers.
constexpr int kSpareSharedBytes = 20 << 10;

int64_t divide_up(int64_t a, int64_t b) {
  return ceil_div(a, b).value();
}

int64_t weights_per_vector(DType dtype, int bits) {
  return bits != 0 ? kVectorBytes * 8 / bits : kVectorBytes / size_of(dtype);
}

// Codes multiply 16-bit integers, which have a scale and a sum for each vector.
int64_t input_bytes_per_vector(int bits) {
  return bits != 0 ? 2 * kVectorBytes * 8 / bits + 8 : kVectorBytes;
}

// The operands of a matmul, a quantised matmul or a fused layer.
struct Layer {
  explicit Layer(const Operation& operation)
      : operation(operation),
        x(operation.inputs[0]),
        y(operation.outputs[0]),
        bits(operation.get(attr::kBits)),
        gate_input(operation.get(kGateInput)) {
    const size_t each = bits != 0 ? 3 : 1;
    const std::span<const TensorRef> own(operation.inputs.data(), operation.own_input_count());
    matrices = {own.subspan(1, each)};
    if (gate_input != 0) matrices.push_back(own.subspan(1 + each, each));
    if (operation.get(kNormalizes)) norm = own.last(2);
  }

  Ints row_axes() const { return axes_between(0, y.rank() - 1); }
  int64_t rows() const { return count_over(y, row_axes()).value(); }
  int64_t columns() const { return y.size(-1).value(); }
  int64_t vectors() const { return x.size(-1).value() / weights_per_vector(x.dtype, bits); }

  const Operation& operation;
  const TensorRef& x;
  const TensorRef& y;
  int bits;
  int gate_input;
  std::vector<std::span<const TensorRef>> matrices;  // a weight, or codes, scales and offsets
  std::span<const TensorRef> norm;                   // its weight and bias
};

bool is_streamable(const Layer& layer) {
  const auto is_whole_constant = [](const TensorRef& tensor) {
    return tensor.is_constant() && tensor.rank() == 2 && tensor.is_dense({0, 1}) &&
           is_multiple_of(tensor.offset, kVectorBytes);
  };
  const std::span<const TensorRef> matrix = layer.matrices[0];
  return std::ranges::all_of(matrix, is_whole_constant) &&
         can_stream({layer.x.dtype, layer.x.shape}, matrix.front().shape, matrix.back().shape,
                    layer.bits);
}

// How a layer's work is divided. The names are those of kernels/decode/streamed_layer.cuh.
struct Division {
  int64_t blocks = 0;
  int64_t columns = 0;
  int64_t team = 1;
  int64_t stages = 0;
  int64_t shared_bytes = 0;
};

// Every multiprocessor gets a block, which takes half of its shared memory whether it needs that or
// not. Any room to spare would go to a second block of the next layer, which would then end late.
Division divide(const Layer& layer, const Target& target, int threads) {
  const auto matrices = static_cast<int64_t>(layer.matrices.size());
  const int64_t most_tiles = kMostSumBytes / (4 * kTileColumns * layer.rows());
  const int64_t all_tiles = divide_up(layer.columns() * matrices, kTileColumns);
  const int64_t waves = divide_up(all_tiles, most_tiles * target.multiprocessors);
  const int64_t blocks = std::min(waves * target.multiprocessors, layer.columns());
  const int64_t tiles = divide_up(divide_up(layer.columns(), blocks) * matrices, kTileColumns);
  const auto steps_with = [&](int64_t team) {
    return divide_up(tiles, threads / 32 / team) * divide_up(layer.vectors(), 32 * team);
  };
  Division division = {blocks, tiles * kTileColumns / matrices};
  for (int64_t team = 2; team <= threads / 32 && team * tiles <= most_tiles; team *= 2) {
    if (steps_with(team) < steps_with(division.team)) division.team = team;
  }

  const int64_t input_bytes = layer.vectors() * input_bytes_per_vector(layer.bits) + kVectorBytes;
  const int64_t fixed = layer.rows() * (input_bytes + 4 * kTileColumns * tiles * division.team);
  const int64_t slot = kTileColumns * threads * (kVectorBytes + (layer.bits != 0 ? 8 : 0));
  const int64_t half = (target.shared_bytes - kSpareSharedBytes) / 2;
  division.stages =
      std::min(steps_with(division.team), std::max<int64_t>((half - fixed) / slot, 2));
  division.shared_bytes = std::max(half, fixed + division.stages * slot);
  return division;
}

void define_matrices(KernelWriter& writer, const Layer& layer) {
  const std::span<const TensorRef> first = layer.matrices[0];
  std::string list;
  for (const std::span<const TensorRef> matrix : layer.matrices) {
    list += "{";
    for (const TensorRef& part : matrix) list += writer.source().reads(part) + ", ";
    list += writer.index(first[0].size(1));
    list += layer.bits != 0 ? ", " + writer.index(first[1].size(1)) + "}, " : "}, ";
  }
  writer.index(element_count(first[0].shape));
  const std::string format =
      layer.bits != 0
          ? fmt::format("QuantizedWeights<{}, {}, {}>", layer.bits, storage_type(first[1].dtype),
                        layer.vectors() / first[1].size(1).value())
          : fmt::format("PlainWeights<{}>", storage_type(layer.x.dtype));
  writer.line("const {} matrices[] = {{{}}};", format, list);
}

void define_input(KernelWriter& writer, const Layer& layer) {
  const int width = layer.bits != 0 ? 8 : static_cast<int>(weights_per_vector(layer.x.dtype, 0));
  writer.reads("x", layer.x, {layer.row_axes(), {layer.x.rank() - 1}}, width);
  if (layer.norm.empty()) return writer.line("const NoNorm norm = {{}};");
  writer.reads("weight", layer.norm[0], {{0}}, width);
  writer.reads("bias", layer.norm[1], {{0}}, width);
  writer.line("const auto norm = row_norm<{}, {}>(weight, bias, {});",
              layer.operation.get(attr::kCentered),
              layer.norm[0].is_constant() && layer.norm[1].is_constant(),
              double_literal(layer.operation.get(attr::kEpsilon)));
}

void offer_streamed(const Offers& offers, const Layer& layer, int threads) {
  const Division division = divide(layer, offers.target, threads);
  if (division.shared_bytes + 1024 > offers.target.shared_bytes) return;
  KernelWriter writer("decode/streamed_layer.cuh");
  writer.add_function(fmt::format(
      "struct Config {{\n"
      "  static constexpr int kThreads = {}, kRows = {}, kDepth = {}, kBlocks = {}, kColumns = "
      "{};\n"
      "  static constexpr int kTeam = {}, kStages = {}, kMatrices = {}, kSharedBytes = {};\n}};\n",
      threads, layer.rows(), layer.x.size(-1).value(), division.blocks, division.columns,
      division.team, division.stages, layer.matrices.size(), division.shared_bytes));
  define_matrices(writer, layer);
  define_input(writer, layer);
  writer.output("out", layer.y, {layer.row_axes(), {layer.y.rank() - 1}}, 1,
                Epilogue::of(layer.operation));
  const std::string give_gate =
      layer.gate_input != 0 ? fmt::format("operands.in{}.at[0] = sum;", layer.gate_input) : "";
  writer.line("const auto give_gate = [](auto& operands, float sum) {{ {} }};", give_gate);
  writer.line("streamed_layer<Config>(matrices, {}, x, norm, out, give_gate);",
              writer.index(layer.columns()));
  // Registers too must leave room for the next layer and what lies between.
  const auto rows = static_cast<int>(layer.rows());
  const int resident_threads = rows == 1 && threads <= 256 ? 768 : 1024 / rows;
  Launch launch = writer.finish(division.blocks, threads, std::max(resident_threads / threads, 1));
  launch.shared_bytes = static_cast<int>(division.shared_bytes);
  // Its start is hidden, where the estimate counts a microsecond. Codes need more threads.
  const bool is_preferred = (threads > 256) == (layer.bits != 0);
  const bool is_chained = is_preferred && offers.target.architecture >= 90 && rows == 1 &&
                          layer.columns() * layer.x.size(-1).value() >= kFewestChainedWeights;
  offers.add(is_chained ? kChainedTactic : fmt::format("streamed_{}", threads), {std::move(launch)},
             is_preferred ? -5e-7 : -4e-7);
}

// The norm and each product as operations of their own.
std::vector<Operation> stages_of(const Layer& layer) {
  std::vector<Operation> stages;
  TensorRef x = layer.x;
  if (!layer.norm.empty()) {
    x = temporary(x.dtype, x.shape);
    const Attributes settings = Attributes()
                                    .set(attr::kEpsilon, layer.operation.get(attr::kEpsilon))
                                    .set(attr::kCentered, layer.operation.get(attr::kCentered));
    stages.push_back({Op::kNorm, settings, {}, {layer.x, layer.norm[0], layer.norm[1]}, {x}});
  }
  const auto product = [&](std::span<const TensorRef> matrix, const ScalarProgram& program,
                           const TensorRef& y) {
    Operation operation = {
        layer.bits != 0 ? Op::kQuantizedMatMul : Op::kMatMul, {}, program, {x}, {y}};
    if (layer.bits != 0) operation.attributes.set(attr::kBits, layer.bits);
    operation.inputs.insert(operation.inputs.end(), matrix.begin(), matrix.end());
    return operation;
  };
  Epilogue epilogue = Epilogue::of(layer.operation);
  if (layer.gate_input != 0) {
    const TensorRef gate = epilogue.inputs[layer.gate_input] =
        temporary(DType::kFloat32, layer.y.shape);
    stages.push_back(product(layer.matrices[1], Operation::copy(x, gate).program, gate));
  }
  Operation& last = stages.emplace_back(product(layer.matrices[0], epilogue.program, layer.y));
  if (!epilogue.inputs.empty()) {
    last.inputs.insert(last.inputs.end(), epilogue.inputs.begin() + 1, epilogue.inputs.end());
  }
  return stages;
}

}  // namespace

bool can_stream(const TensorType& x, const Shape& weight, const Shape& scales, int bits) {
  if (compute_type(x.dtype) != DType::kFloat32 || !is_static(x.shape) || weight.size() != 2 ||
      element_count(weight) == 0) {
    return false;
  }
  const int64_t depth = x.shape.back().value();
  const int64_t rows = element_count(x.shape).value() / depth;
  const int64_t per_vector = weights_per_vector(x.dtype, bits);
  const int64_t groups = bits != 0 ? scales[1].value() : 1;
  // Scales are copied a word at a time.
  return rows >= 1 && rows <= kMostRows && depth % (groups * per_vector) == 0 &&
         rows * depth / per_vector * input_bytes_per_vector(bits) <= kMostInputBytes &&
         (bits == 0 || groups == 1 || is_multiple_of(element_count(scales), 2));
}

Launch dequantize(const Offers& offers, std::span<const TensorRef> matrix, int bits,
                  const TensorRef& weights) {
  const Size group_size = floor_div(weights.size(1), matrix[1].size(1));
  const int per_byte = 8 / bits;
  const int width = std::max(vector_width(group_size, DType::kFloat16), per_byte);
  KernelWriter writer("decode/quantized_weights.cuh");
  writer.reads("codes", matrix[0], {{0, 1}}, width / per_byte);
  writer.reads("scales", matrix[1], {{0, 1}});
  writer.reads("offsets", matrix[2], {{0, 1}});
  writer.output("out", weights, {{0, 1}}, width);
  writer.line(
      "const auto produce = [=](Index i) {{ return dequantized<{}>(i, {}, codes, scales, offsets); "
      "}};",
      bits, writer.index(group_size));
  return finish_each_vector(writer, offers, element_count(weights.shape), width);
}

// With many rows, spelling the weights out costs little beside the product.
void offer_dequantized(const Offers& offers) {
  const Layer layer(offers.operation);
  const TensorRef weights = temporary(layer.x.dtype, {layer.y.size(-1), layer.x.size(-1)});
  Operation product = layer.operation;
  product.op = Op::kMatMul;
  product.attributes = {};
  product.inputs.erase(product.inputs.begin() + 2, product.inputs.begin() + 4);
  product.inputs[1] = weights;
  const Launch spell_out = dequantize(offers, layer.matrices[0], layer.bits, weights);
  const size_t first = offers.tactics.size();
  offer_in_stages(offers, {product});
  for (Tactic& tactic : std::span(offers.tactics).subspan(first)) {
    tactic.name = "dequantized_" + tactic.name;
    tactic.actions.insert(tactic.actions.begin(), spell_out);
    tactic.estimated_seconds *= 2;
  }
}

void offer_layer(const Offers& offers) {
  const Layer layer(offers.operation);
  if (offers.operation.op == Op::kCustom) offer_in_stages(offers, stages_of(layer));
  if (!is_streamable(layer)) return;
  for (const int threads : {256, 512}) offer_streamed(offers, layer, threads);
}

}  // namespace ingot::cuda::decode

#include "backends/cuda/compile/plain/fused_layers.h"

#include <algorithm>

#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

constexpr int kThreads = 512;

// The four operations that squeeze-and-excite stands for.
struct Stages {
  Operation average;
  Operation first;
  Operation second;
  Operation apply;
};

Stages stages_of(const Operation& fused) {
  const TensorRef& x = fused.inputs[0];
  const Size& images = x.size(0);
  auto next_operand = fused.inputs.begin() + 3;
  const auto layer = [&](const TensorRef& input, const TensorRef& weight, Key<Ints> epilogue) {
    Operation product = {Op::kMatMul,
                         {},
                         program_from(fused.get(epilogue)),
                         {input, weight},
                         {temporary(x.dtype, {images, weight.size(0)})},
                         fused.origin};
    for (int i = 1; i < product.program.input_count(); ++i)
      product.inputs.push_back(*next_operand++);
    return product;
  };
  const auto over_image = [&](TensorRef vectors, const Size& height, const Size& width) {
    vectors.shape = {images, x.size(1), height, width};
    vectors.strides.resize(4, 0);
    return vectors;
  };
  const TensorRef means = temporary(x.dtype, {images, x.size(1)});
  Stages stages;
  stages.average = {Op::kReduce,
                    Attributes().set(attr::kAxes, {2, 3}).set(attr::kReduction, Reduction::kMean),
                    {},
                    {x},
                    {over_image(means, 1, 1)},
                    fused.origin};
  stages.first = layer(means, fused.inputs[1], kFirstEpilogue);
  stages.second = layer(stages.first.outputs[0], fused.inputs[2], kSecondEpilogue);
  stages.apply = {Op::kMap,      {},
                  fused.program, {over_image(stages.second.outputs[0], x.size(2), x.size(3))},
                  fused.outputs, fused.origin};
  stages.apply.inputs.insert(stages.apply.inputs.end(), next_operand, fused.inputs.end());
  return stages;
}

void offer_one_kernel(const Offers& offers, const Stages& stages, int most_blocks) {
  const Operation& fused = offers.operation;
  const TensorRef& x = fused.inputs[0];
  const int64_t channels = fused.inputs[1].size(1).value();
  const int64_t units = fused.inputs[1].size(0).value();
  const Size pixels = x.size(2) * x.size(3);
  const int width = vector_width(channels, x.dtype);
  const int64_t vectors = ceil_div(channels / width, most_blocks).value();
  if (vectors == 0 || vectors > 32 || units == 0 || units > kThreads) return;
  const int blocks = static_cast<int>(ceil_div(channels / width, vectors).value());
  const int across = power_of_two_between(vectors, 1, 32);
  const int64_t pixel_steps = ceil_div(pixels, kThreads / across).hint();
  const int64_t unit_steps = ceil_div(units, kThreads / across).value();
  const int64_t held_units = std::min<int64_t>(unit_steps, 8);
  const int64_t held_pixels = std::clamp<int64_t>(pixel_steps, 1, held_units > 4 ? 4 : 8);

  KernelWriter writer("plain/squeeze_excite.cuh");
  writer.add_function(fmt::format(
      "struct Shape {{\n  static constexpr int kBlocks = {}, kThreads = {}, kVectors = {}, "
      "kAcross = {};\n  static constexpr int kChannels = {}, kUnits = {}, kHeldPixels = {}, "
      "kHeldUnits = {};\n}};\n",
      blocks, kThreads, vectors, across, channels, units, held_pixels, held_units));
  const Indexing image = {{0}, {2, 3}, {1}};
  writer.reads("x", x, image, width);
  writer.reads("first", fused.inputs[1], {{0}, {1}}, width);
  writer.reads("second", with_first_axis_innermost(fused.inputs[2]), {{1}, {0}}, width);
  writer.epilogue("hidden", {{0}, {1}}, 1, Epilogue::of(stages.first));
  writer.epilogue("gate", {{0}, {1}}, 1, Epilogue::of(stages.second));
  writer.output("out", fused.outputs[0], image, width, Epilogue::of(fused));
  writer.line("squeeze_excite<Shape>({}, x, first, second, hidden, gate, out);",
              writer.index(pixels));
  Launch launch = writer.finish(unless_empty(x.size(0) * blocks, pixels), kThreads);
  launch.cluster[0] = blocks;
  const int64_t waves = ceil_div(x.size(0) * blocks, offers.target.multiprocessors).hint();
  offers.add(
      fmt::format("cluster_of_{}", blocks), {std::move(launch)},
      static_cast<double>(waves) * (1.5e-6 + 2e-7 * static_cast<double>(pixel_steps + unit_steps)));
}

}  // namespace

void offer_squeeze_excite(const Offers& offers) {
  const Stages stages = stages_of(offers.operation);
  offer_in_stages(offers, {stages.average, stages.first, stages.second, stages.apply});
  for (const int blocks : {8, 4, 2, 1}) {
    if (blocks == 1 || offers.target.architecture >= 90) offer_one_kernel(offers, stages, blocks);
  }
}

}  // namespace ingot::cuda

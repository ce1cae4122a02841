#include <algorithm>

#include "backends/cuda/compile/plain/fused_layers.h"
#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

constexpr size_t kShapesOffered = 6;

struct Stages {
  Operation expand;
  Operation depthwise;
};

Stages stages_of(const Operation& fused) {
  const TensorRef& x = fused.inputs[0];
  const TensorRef wide =
      temporary(x.dtype, {x.size(0), fused.inputs[1].size(0), x.size(2), x.size(3)}, {0, 2, 3, 1});
  const auto spec = [](Ints strides, Ints dilations, Ints before, int64_t groups) {
    return Attributes()
        .set(attr::kStrides, std::move(strides))
        .set(attr::kDilations, std::move(dilations))
        .set(attr::kPadBefore, std::move(before))
        .set(attr::kGroups, groups);
  };
  Stages stages = {{Op::kConv,
                    spec({1, 1}, {1, 1}, {0, 0}, 1),
                    program_from(fused.get(kFirstEpilogue)),
                    {x, fused.inputs[1]},
                    {wide},
                    fused.origin},
                   {Op::kConv,
                    spec(fused.get(attr::kStrides), fused.get(attr::kDilations),
                         fused.get(attr::kPadBefore), fused.get(attr::kGroups)),
                    fused.program,
                    {wide, fused.inputs[2]},
                    fused.outputs,
                    fused.origin}};
  for (int i = 3; i < fused.inputs.size(); ++i) {
    (i < fused.own_input_count() ? stages.expand : stages.depthwise)
        .inputs.push_back(fused.inputs[i]);
  }
  return stages;
}

// Along the rows or the columns.
struct Tiling {
  int64_t each = 1;   // results of a thread
  int64_t tiles = 1;  // of a block
  int64_t patch = 1;  // pixels that the block needs
  int64_t span = 1;   // pixels that a thread needs
};

struct BlockShape {
  Tiling down;
  Tiling across;
  int groups = 1;
  int warps = 4;
  double seconds = 0;

  int64_t pixels() const { return down.patch * across.patch; }
  int64_t passes() const { return ceil_div(pixels(), 16 * warps / groups).value(); }
  int64_t shared_bytes() const { return pixels() * (64 * groups + 16); }
};

class Planner {
 public:
  explicit Planner(const Offers& offers)
      : target_(offers.target),
        fused_(offers.operation),
        y_(fused_.outputs[0]),
        steps_(ceil_div(fused_.inputs[1].size(3), 16).value()),
        taps_(count_over(fused_.inputs[2], {1, 2}).value()) {}

  // The best first.
  std::vector<BlockShape> shapes() const {
    std::vector<BlockShape> shapes;
    for (const auto& [rows, columns] : {std::pair(1, 2), {2, 2}, {2, 4}, {2, 7}}) {
      for (const auto& [groups, warps] : {std::pair(1, 4), {1, 8}, {2, 8}}) {
        BlockShape best = {.seconds = 1e9};
        for (const int tiles_down : {1, 2, 4, 7}) {
          for (const int tiles_across : {1, 2, 4}) {
            BlockShape shape = {tiling(0, rows, tiles_down), tiling(1, columns, tiles_across),
                                groups, warps};
            shape.seconds = estimate(shape);
            if (shape.seconds < best.seconds) best = shape;
          }
        }
        if (best.seconds < 1e9) shapes.push_back(best);
      }
    }
    std::ranges::stable_sort(shapes, {}, &BlockShape::seconds);
    return shapes;
  }

  Size blocks(const BlockShape& shape) const {
    return y_.size(0) * ceil_div(y_.size(1), 32 * shape.groups) *
           ceil_div(y_.size(2), shape.down.each * shape.down.tiles) *
           ceil_div(y_.size(3), shape.across.each * shape.across.tiles);
  }

  // As many passes as fit in the registers for loads, in even parts.
  int64_t batch(const BlockShape& shape) const {
    const int64_t most = std::clamp<int64_t>(12 / steps_, 1, 5);
    return ceil_div(shape.passes(), ceil_div(shape.passes(), most)).value();
  }

 private:
  Tiling tiling(int axis, int64_t each, int64_t tiles) const {
    const auto span = [&](int64_t count) {
      return (count - 1) * fused_.get(attr::kStrides)[axis] +
             (fused_.inputs[2].size(1 + axis).value() - 1) * fused_.get(attr::kDilations)[axis] + 1;
    };
    const int64_t most = fused_.inputs[0].size(2 + axis).range().max;
    return {each, tiles, std::min(span(each * tiles), most), span(each)};
  }

  // One block's chain of loads and instructions, for each wave, plus the time to issue all of them.
  double estimate(const BlockShape& shape) const {
    const int64_t results = 2 * shape.down.each * shape.across.each;
    const int64_t loads = shape.down.span * shape.across.span;
    const int64_t registers =
        30 + taps_ + std::max(steps_ * (8 + 4 * batch(shape)) + 16, loads + results + taps_);
    const int64_t residents = std::min(2048 / (registers * shape.warps),
                                       target_.shared_bytes / (shape.shared_bytes() + 1024));
    if (registers > 220 || residents == 0) return 1e9;
    const int64_t batches = ceil_div(shape.passes(), batch(shape)).value();
    const int64_t rounds =
        ceil_div(shape.down.tiles * shape.across.tiles * shape.groups, 2 * shape.warps).value();
    const int64_t instructions = batches * batch(shape) * (90 + 12 * steps_) +
                                 rounds * (40 + 4 * loads + results * (taps_ + 6));
    const int64_t setup = 80 + 16 * steps_ + 3 * taps_;
    const int64_t sharing = ceil_div(blocks(shape), target_.multiprocessors).hint();
    const int64_t waves = (sharing + residents - 1) / residents;
    const int64_t cycles =
        waves * (500 * batches + instructions) + sharing * shape.warps * (instructions + setup) / 4;
    return static_cast<double>(cycles) / 1.7e9;
  }

  const Target& target_;
  const Operation& fused_;
  const TensorRef& y_;
  int64_t steps_;
  int64_t taps_;
};

bool suits_one_kernel(const Offers& offers, const Stages& stages) {
  const auto varies_by_pixel = [](const TensorRef& operand) {
    const std::vector<Run> runs = runs_of(operand, {2, 3});
    return std::ranges::any_of(runs, [](const Run& run) { return run.stride != 0; });
  };
  const std::vector<TensorRef>& inputs = stages.expand.inputs;
  return offers.target.architecture >= 80 && is_packed(inputs[0], {{1}}, 4) &&
         is_packed(inputs[1], {{3}}, 4) &&
         (inputs[0].size(2) * inputs[0].size(3)).range().min > 0 &&
         std::none_of(inputs.begin() + 2, inputs.end(), varies_by_pixel);
}

Launch launch_of(const Stages& stages, const TensorRef& taps, const Planner& planner,
                 const BlockShape& shape) {
  const TensorRef& expand = stages.expand.inputs[1];
  const Indexing image = each_alone({0, 2, 3, 1});
  KernelWriter writer("plain/expand_depthwise.cuh");
  writer.add_function(fmt::format(
      "struct Shape {{\n  using Element = {};\n"
      "  static constexpr int kDepth = {}, kChannels = {}, kWarps = {}, kGroups = {};\n"
      "  static constexpr int kRows = {}, kColumns = {}, kTilesDown = {}, kTilesAcross = {};\n"
      "  static constexpr int kPatchRows = {}, kPatchColumns = {}, kBatch = {};\n}};\n",
      storage_type(expand.dtype), expand.size(3).value(), expand.size(0).value(), shape.warps,
      shape.groups, shape.down.each, shape.across.each, shape.down.tiles, shape.across.tiles,
      shape.down.patch, shape.across.patch, planner.batch(shape)));
  define_window(writer, stages.depthwise, {taps.size(1).value(), taps.size(2).value()});
  writer.reads("x", stages.expand.inputs[0], image, 4);
  writer.reads("expand", expand, {{0}, {3}}, 4);
  writer.epilogue("activation", {{0}, {1}}, 8, Epilogue::of(stages.expand));
  writer.reads("weight", taps, {{1, 2}, {0}}, 2);
  writer.output("out", stages.depthwise.outputs[0], image, 2, Epilogue::of(stages.depthwise));
  writer.line("expand_depthwise<Shape>(window, x, expand, activation, weight, out);");
  Launch launch = writer.finish(planner.blocks(shape), 32 * shape.warps);
  launch.shared_bytes = static_cast<int>(shape.shared_bytes());
  return launch;
}

}  // namespace

void offer_expand_depthwise(const Offers& offers) {
  const Stages stages = stages_of(offers.operation);
  offer_in_stages(offers, {stages.expand, stages.depthwise});
  if (!suits_one_kernel(offers, stages)) return;
  const Planner planner(offers);
  const TensorRef taps = with_first_axis_innermost(offers.operation.inputs[2]);
  std::vector<BlockShape> shapes = planner.shapes();
  shapes.resize(std::min(shapes.size(), kShapesOffered));
  for (const BlockShape& shape : shapes) {
    offers.add(fmt::format("fused_{}x{}_of_{}x{}x{}_warps{}", shape.down.tiles, shape.across.tiles,
                           shape.down.each, shape.across.each, 32 * shape.groups, shape.warps),
               {launch_of(stages, taps, planner, shape)}, shape.seconds);
  }
}

}  // namespace ingot::cuda

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "cpu_gemm/layer.h"

namespace ingot::cpu_gemm {
namespace {

// Applies the layer both to the graph's value and to the reference.
Value add_layer(Trial& trial, const Layer& layer, Tail tail, Value x, Data& expected) {
  const Data weight = random_data(weight_shape_of(layer), expected.dtype);
  const Value y = add_conv(trial.builder(), layer, x,
                           layer.is_weight ? trial.constant(weight) : trial.input(weight));
  expected = convolve(layer, expected, weight);
  return trial.add_tail(tail, 1, y, expected);
}

void check_layer(const Layer& layer, const Data& x, Tail tail, const std::string& kernel) {
  Shape shape(layer.image.begin(), layer.image.end());
  SCOPED_TRACE(fmt::format("{} to {}, window {}, stride {}, pad {}, tail {}", to_string(shape),
                           layer.outputs, layer.window[0], layer.stride, layer.pad, int(tail)));
  if (layer.is_dynamic) {
    shape[0] = Size(Symbol{"batch", {1, 8}, 4});
    shape[3] = Size(Symbol{"width", {3, 100}, 32});
  }
  Trial trial;
  Data expected = x;
  const Value y = add_layer(trial, layer, tail, trial.input(x, shape), expected);
  trial.check(y, expected, kernel);
}

// Goes round the tails, so that every kernel meets each.
void check_layers(const std::string& kernel, const std::vector<Layer>& layers) {
  size_t turn = 0;
  for (const Layer& layer : layers) {
    const Tail tail = layer.is_dynamic ? Tail::kBias : kTails[turn++ % std::size(kTails)];
    check_layer(layer, random_data(layer.image, layer.dtype), tail, kernel);
  }
}

TEST(Conv, Direct) {
  check_layers("conv", {
                           {{2, 9, 11, 13}, 19, {3, 3}, 2, 1},
                           {{1, 16, 9, 20}, 8, {5, 3}, 1, 2, 2},
                           {{1, 130, 6, 7}, 70, {3, 3}, 2, 1},  // several chunks of taps
                           {{1, 12, 12, 12}, 33, {9, 9}, 1, 4},
                           {{2, 24, 9, 9}, 40, {1, 1}, 2},
                           {{2, 10, 5, 15}, 12, {2, 4}},  // whole lines as segments
                           {{1, 8, 4, 4}, 5, {1, 1}, 1, 3},
                           {{1, 1100, 3, 3}, 9, {2, 2}, 1, 1},
                           {{2, 20, 50}, 24, {3}, 2, 1},
                           {{2, 8, 5, 6, 7}, 10, {3, 2, 3}, 2, 1},
                           {{3, 9, 7, 10}, 17, {3, 3}, 2, 1, 1, 1, true, true},
                       });
}

TEST(Conv, Groups) {
  check_layers("conv", {
                           {{2, 12, 8, 9}, 18, {3, 3}, 1, 1, 1, 3},
                           {{1, 5, 7, 7}, 15, {3, 3}, 1, 1, 1, 5},
                           {{1, 64, 5, 5}, 72, {1, 1}, 1, 0, 1, 2},
                           {{1, 6, 4, 5, 6}, 6, {3, 3, 3}, 1, 1, 1, 6},
                       });
}

TEST(Conv, NarrowGroups) {
  check_layers("depthwise", {
                                {{2, 36, 6, 23}, 36, {3, 3}, 1, 1, 1, 9},
                                {{1, 11, 7, 16}, 22, {3, 3}, 1, 1, 1, 11},
                                {{1, 15, 9, 17}, 20, {3, 3}, 2, 1, 1, 5},
                                {{1, 200, 5, 5}, 200, {5, 2}, 1, 2, 2, 100},
                                {{1, 70, 4, 8}, 280, {3, 3}, 1, 1, 1, 70},
                            });
}

TEST(Conv, WeightsGivenWithEachCall) {
  check_layers("conv", {
                           {{1, 130, 6, 7}, 35, {3, 3}, 1, 1, 1, 1, false},
                           {{2, 10, 7, 7}, 10, {3, 3}, 1, 1, 1, 10, false},
                       });
}

TEST(Conv, FewChannels) {
  check_layers("stage_image", {
                                  {{2, 3, 37, 41}, 20, {7, 7}, 2, 3},
                                  {{1, 3, 33, 35}, 70, {16, 16}, 16},
                                  {{1, 1, 12, 30}, 8, {3, 3}, 1, 1},
                                  {{1, 4, 12, 13}, 9, {3, 3}, 3, 2, 2},
                                  {{1, 1, 3000}, 10, {400}, 160},
                                  {{2, 2, 4, 5, 9}, 6, {3, 3, 3}, 1, 1},
                                  {{2, 3, 9, 21}, 16, {3, 3}, 2, 1, 1, 1, true, true},
                              });
}

TEST(Conv, Pointwise) {
  check_layers("matmul", {{{2, 24, 7, 9}, 40, {1, 1}}, {{1, 3, 5, 5}, 7, {1, 1}}});
}

std::vector<Layer> in_dtype(DType dtype, std::vector<Layer> layers) {
  for (Layer& layer : layers) layer.dtype = dtype;
  return layers;
}

TEST(Conv, HalfTypes) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    check_layers("conv", in_dtype(dtype, {
                                             {{1, 20, 8, 9}, 24, {3, 3}, 1, 1},
                                             {{2, 160, 7, 9}, 40, {3, 3}, 2, 1},
                                             {{1, 24, 9, 9}, 36, {3, 3}, 1, 0, 1, 2, false},
                                             {{1, 16, 9, 9}, 36, {2, 3}},
                                             {{1, 9, 9, 9}, 12, {3, 3}, 1, 1},
                                             {{1, 2100, 2, 3}, 9, {2, 2}, 1, 1},
                                             {{2, 32, 6, 40}, 70, {3, 3}, 1, 1, 1, 2},
                                             {{2, 3, 21, 23}, 100, {7, 7}, 2, 3},
                                             {{1, 1, 12, 30}, 8, {3, 3}, 1, 1},
                                             {{2, 3, 5, 75}, 16, {3, 3}, 2, 1},
                                         }));
  }
}

TEST(Conv, DepthwiseWidensHalfTypes) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    check_layers("depthwise", in_dtype(dtype, {
                                                  {{1, 20, 8, 9}, 20, {3, 3}, 1, 1, 1, 20},
                                                  {{2, 300, 7, 7}, 300, {5, 5}, 1, 2, 1, 300},
                                                  {{2, 21, 9, 45}, 21, {3, 3}, 2, 1, 1, 21},
                                                  {{1, 19, 12, 20}, 19, {3, 3}, 3, 7, 2, 19},
                                                  {{1, 70, 4, 8}, 280, {3, 3}, 1, 1, 1, 70},
                                                  {{1, 9, 90, 3}, 9, {3, 3}, 1, 40, 40, 9},
                                              }));
  }
}

TEST(Conv, Depthwise) {
  std::vector<Layer> layers;
  for (const int64_t side : {2, 3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      layers.push_back({{2, 21, 9, 45}, 21, {side, side}, stride, side / 2, 1, 21});
      layers.push_back({{1, 168, 7, 7}, 168, {side, side}, stride, side / 2, 1, 168});
    }
  }
  layers.push_back({{1, 32, 12, 20}, 32, {3, 3}, 1, 0, 1, 32});
  layers.push_back({{1, 19, 12, 20}, 19, {3, 3}, 3, 7, 2, 19});
  layers.push_back({{2, 24, 60}, 24, {31}, 1, 15, 1, 24});
  layers.push_back({{3, 24, 6, 11}, 24, {3, 3}, 1, 1, 1, 24, true, true});
  check_layers("depthwise", layers);
}

struct Block {
  bool expands = false;
  int64_t side = 0;
  int64_t stride = 1;
  bool projects = false;
  Tail inner = Tail::kBias;
  Tail tail = Tail::kNone;
  DType dtype = DType::kFloat32;
};

TEST(Conv, DepthwiseJoinsThePointwiseBesideIt) {
  constexpr int64_t kWide = 27;
  for (const Block& block :
       {Block{true, 3, 1, true, Tail::kHardSwish, Tail::kResidualRelu},
        {true, 5, 2, true, Tail::kSilu, Tail::kSiluResidual},
        {true, 3, 2, false, Tail::kBias, Tail::kSiluResidual},
        {false, 3, 1, true, Tail::kClamp, Tail::kBias},
        {true, 3, 2, true, Tail::kSilu, Tail::kResidualRelu, DType::kBFloat16},
        {true, 5, 1, false, Tail::kHardSwish, Tail::kGelu, DType::kFloat16},
        {false, 3, 1, true, Tail::kBias, Tail::kSiluResidual, DType::kBFloat16}}) {
    SCOPED_TRACE(fmt::format("window {}, stride {}", block.side, block.stride));
    Trial trial;
    Data data = random_data({2, block.expands ? 10 : kWide, 11, 23}, block.dtype);
    // Only a block that is typically large is joined.
    Value x = trial.input(data, {2, data.shape[1], Size(Symbol{"height", {3, 999}, 500}), 23});
    if (block.expands) x = add_layer(trial, {data.shape, kWide, {1, 1}}, block.inner, x, data);
    const Layer filter = {data.shape, kWide, {block.side, block.side}, block.stride, block.side / 2,
                          1,          kWide};
    x = add_layer(trial, filter, block.projects ? block.inner : block.tail, x, data);
    if (block.projects) x = add_layer(trial, {data.shape, 19, {1, 1}}, block.tail, x, data);
    trial.check(x, data, "bottleneck");
  }
}

TEST(Conv, WinogradWithSquaresOfFour) {
  check_layers("winograd 4x4", {
                                   {{1, 32, 16, 16}, 32, {3, 3}, 1, 1},
                                   {{2, 35, 15, 18}, 43, {3, 3}, 1, 1},
                                   {{1, 33, 23, 30}, 70, {3, 3}, 1, 1},
                                   {{1, 40, 22, 21}, 24, {3, 3}},
                                   {{1, 32, 18, 37}, 37, {3, 3}, 1, 2},
                                   {{2, 32, 16, 16}, 32, {3, 3}, 1, 1},
                                   {{1, 32, 16, 3}, 32, {3, 3}, 1, 1, 1, 1, true, true},
                               });
}

TEST(Conv, WinogradWithSquaresOfTwo) {
  check_layers("winograd 2x2", {
                                   {{1, 128, 6, 6}, 96, {3, 3}, 1, 1},
                                   {{1, 131, 7, 7}, 101, {3, 3}, 1, 1},
                                   {{1, 128, 5, 6}, 128, {3, 3}, 1, 1},
                               });
}

TEST(Conv, WinogradWithStrideTwo) {
  check_layers("winograd 4x4", {
                                   {{1, 64, 32, 32}, 64, {3, 3}, 2, 1},
                                   {{2, 75, 29, 31}, 70, {3, 3}, 2, 1},
                                   {{1, 64, 33, 41}, 90, {3, 3}, 2},
                               });
}

TEST(Conv, WinogradKeepsNanAndInfinityInTheirPlaces) {
  for (const auto& [layer, kernel] :
       {std::pair<Layer, std::string>{{{1, 32, 18, 18}, 40, {3, 3}, 1, 1}, "winograd 4x4"},
        {{{1, 64, 32, 32}, 64, {3, 3}, 2, 1}, "winograd 4x4"},
        {{{1, 128, 7, 7}, 100, {3, 3}, 1, 1}, "winograd 2x2"}}) {
    Data x = random_data(layer.image);
    x.values[0] = INFINITY;
    x.values[layer.image[3] * 3 + 4] = NAN;
    x.values.back() = -INFINITY;
    check_layer(layer, x, Tail::kNone, kernel);
    check_layer(layer, x, Tail::kResidualRelu, kernel);
  }
}

}  // namespace
}  // namespace ingot::cpu_gemm

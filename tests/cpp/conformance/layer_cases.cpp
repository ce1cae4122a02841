// Matmul, convolution, pooling and recurrent layers.
#include "conformance/case.h"

namespace ingot::conformance {
namespace {

using enum DType;

WindowSpec uniform(int axes, int64_t stride, int64_t pad, int64_t dilation = 1) {
  return {Ints(axes, stride), Ints(axes, dilation), Ints(axes, pad), Ints(axes, pad)};
}

void add_matmul_cases(Cases& cases) {
  cases.add_each("matmul", {kInt8, kInt64, kFloat16, kFloat32, kFloat64},
                 [](Sketch& s, DType dtype) {
                   s.output(s.with_epilogue(
                       s.matmul(s.random(dtype, {2, 35, 52}), s.weights(dtype, {76, 52}, 2)), -1));
                 });
  cases.add("matmul_large", [](Sketch& s) {
    s.output(s.matmul(s.random(kFloat32, {1100, 20}), s.random(kFloat32, {1000, 20})));
  });
  cases.add("matmul_batched_transposed", [](Sketch& s) {
    s.output(s.matmul(s.random(kFloat32, {2, 3, 41, 17}),
                      s.transpose(s.random(kFloat32, {3, 17, 33}), 1, 2)));
  });
  cases.add("matmul_dynamic_depth", [](Sketch& s) {
    const Size depth = s.dynamic(0, 40);
    s.output(s.matmul(s.random(kFloat32, {5, depth}), s.random(kFloat32, {9, depth})));
  });
  cases.add_each("matmul_few_rows", {kBFloat16, kFloat32}, [](Sketch& s, DType dtype) {
    const Value x = s.random(dtype, {s.dynamic(0, 3, 64), 2056});
    s.output(s.with_epilogue(s.matmul(x, s.weights(dtype, {101, 2056}, 0.1)), -1));
  });
  cases.add("matmul_one_column", [](Sketch& s) {
    s.output(s.matmul(s.random(kFloat32, {77, 130}), s.random(kFloat32, {1, 130})));
  });
}

void draw_depthwise(Sketch& s, DType dtype, const Shape& shape, int64_t window,
                    const WindowSpec& spec) {
  const int64_t channels = shape[1].value();
  const Value weight = s.weights(dtype, {channels, window, window, 1}, 0.5);
  const Value y = s.conv(s.channels_last(dtype, shape), weight, spec, channels);
  s.output(s.with_epilogue(y, 1, ScalarFn::kHardSwish));
}

void add_conv_cases(Cases& cases) {
  cases.add_each("conv", {kFloat16, kFloat32}, [](Sketch& s, DType dtype) {
    const Value x = s.random(dtype, {s.dynamic(1, 2, 8), 8, 13, 11});
    s.output(s.with_epilogue(s.conv(x, s.weights(dtype, {24, 3, 3, 8}), uniform(2, 2, 1), 1), 1));
  });
  cases.add("conv_grouped_dilated", [](Sketch& s) {
    const Value x = s.channels_last(kFloat32, {2, 6, s.dynamic(5, 9, 99), 10});
    s.output(
        s.with_epilogue(s.conv(x, s.weights(kFloat32, {18, 3, 2, 3}), uniform(2, 1, 2, 2), 2), 1));
    s.output(s.conv(x, s.weights(kFloat32, {12, 3, 3, 1}), uniform(2, 1, 1), 6));
  });
  cases.add("conv_deep", [](Sketch& s) {
    const Value x = s.channels_last(kFloat32, {1, 200, 9, 9});
    s.output(
        s.with_epilogue(s.conv(x, s.weights(kFloat32, {140, 3, 3, 100}), uniform(2, 1, 1), 2), 1));
  });
  cases.add("conv_three_axes", [](Sketch& s) {
    s.output(s.conv(s.random(kFloat64, {1, 3, 5, 6, 7}), s.random(kFloat64, {10, 2, 3, 3, 3}),
                    uniform(3, 1, 1), 1));
  });
  cases.add("conv_of_one_pixel", [](Sketch& s) {
    const Value y = s.conv(s.random(kFloat16, {1, 120, 1, 1}), s.weights(kFloat16, {32, 1, 1, 120}),
                           uniform(2, 1, 0), 1);
    s.output(s.with_epilogue(y, 1, ScalarFn::kHardSigmoid));
  });
  cases
      .add("depthwise",
           [](Sketch& s) {
             draw_depthwise(s, kFloat16, {2, 24, 15, 13}, 3, uniform(2, 1, 1));
           })
      .also_on_older_gpus = true;
  cases.add("depthwise_strided", [](Sketch& s) {
    draw_depthwise(s, kBFloat16, {s.dynamic(0, 2, 8), 40, s.dynamic(1, 14, 64), 9}, 5,
                   uniform(2, 2, 2));
  });
  cases.add("depthwise_dilated", [](Sketch& s) {
    draw_depthwise(s, kFloat32, {1, 7, 12, 12}, 3, uniform(2, 1, 3, 3));
  });
}

void add_pool_cases(Cases& cases) {
  cases.add_each("max_pool", {kUInt8, kFloat16, kFloat32}, [](Sketch& s, DType dtype) {
    const Value x = s.channels_last(dtype, {s.dynamic(0, 2, 8), 16, 15, 14});
    s.output(s.pool(x, Reduction::kMax, {3, 3}, uniform(2, 2, 1)));
  });
  cases.add("max_pool_large", [](Sketch& s) {
    s.output(s.pool(s.channels_last(kBFloat16, {1, 64, 70, 70}), Reduction::kMax, {2, 2},
                    uniform(2, 1, 1, 2)));
  });
  cases.add("mean_pool", [](Sketch& s) {
    s.output(s.with_epilogue(
        s.pool(s.random(kFloat32, {2, 5, 13, 17}), Reduction::kMean, {7, 5}, uniform(2, 3, 2)), 1));
  });
  cases.add("sum_pool_three_axes", [](Sketch& s) {
    s.output(
        s.pool(s.random(kBFloat16, {1, 8, 5, 6, 7}), Reduction::kSum, {2, 3, 2}, uniform(3, 2, 1)));
  });
}

void draw_recurrent(Sketch& s, Cell cell, DType dtype, int64_t units, bool reverse) {
  const int64_t gates = (cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1) * units;
  std::vector<Value> inputs = {s.random(dtype, {s.dynamic(0, 6), 3, gates}),
                               s.weights(dtype, {gates, units}, 0.1), s.weights(dtype, {gates}),
                               s.random(dtype, {3, units})};
  if (cell == Cell::kLstm) inputs.push_back(s.random(dtype, {3, units}));
  const Node& layer = s.recurrent(cell, reverse, inputs);
  for (int i = 0; i < layer.results.size(); ++i) s.output(layer.result(i));
}

}  // namespace

Value expand_depthwise(Sketch& s, Value x, int64_t channels, int64_t window, int64_t stride) {
  const Value expand = s.weights(x.dtype(), {channels, 1, 1, x.size(1).value()}, 0.3);
  const Value wide =
      s.with_epilogue(s.conv(x, expand, uniform(2, 1, 0), 1), 1, ScalarFn::kHardSwish);
  const Value taps = s.weights(x.dtype(), {channels, window, window, 1}, 0.5);
  return s.with_epilogue(s.conv(wide, taps, uniform(2, stride, window / 2), channels), 1,
                         ScalarFn::kRelu);
}

Value squeeze_excite(Sketch& s, Value x, int64_t units) {
  const auto layer = [&](Value input, int64_t outputs, ScalarFn activation) {
    const Value weight = s.weights(x.dtype(), {outputs, 1, 1, input.size(1).value()}, 0.2);
    return s.with_epilogue(s.conv(input, weight, uniform(2, 1, 0), 1), 1, activation);
  };
  const Value hidden = layer(s.reduce(x, Reduction::kMean, {2, 3}), units, ScalarFn::kRelu);
  return s.apply(ScalarFn::kMul, {x, layer(hidden, x.size(1).value(), ScalarFn::kSigmoid)});
}

void add_layer_cases(Cases& cases) {
  add_matmul_cases(cases);
  add_conv_cases(cases);
  add_pool_cases(cases);
  cases.add("squeeze_excite", [](Sketch& s) {
    s.output(squeeze_excite(s, s.channels_last(kFloat16, {2, 672, 7, 7}), 168));
  });
  cases.add("squeeze_excite_dynamic", [](Sketch& s) {
    s.output(squeeze_excite(
        s, s.channels_last(kFloat32, {s.dynamic(0, 3, 8), 36, s.dynamic(1, 28, 99), 28}), 10));
  });
  cases
      .add("expand_depthwise",
           [](Sketch& s) {
             s.output(expand_depthwise(s, s.channels_last(kFloat16, {3, 40, 13, 17}), 72, 5, 1));
           })
      .also_on_older_gpus = true;
  cases.add("expand_depthwise_dynamic", [](Sketch& s) {
    const Value x =
        s.channels_last(kBFloat16, {s.dynamic(0, 40, 64), 16, s.dynamic(1, 30, 99), 29});
    s.output(expand_depthwise(s, x, 104, 3, 2));
  });
  cases.add("lstm", [](Sketch& s) { draw_recurrent(s, Cell::kLstm, kFloat32, 140, false); });
  cases.add("gru", [](Sketch& s) { draw_recurrent(s, Cell::kGru, kFloat16, 40, true); });
  cases.add("tanh_rnn", [](Sketch& s) { draw_recurrent(s, Cell::kTanh, kFloat64, 7, true); });
  cases.add("relu_rnn", [](Sketch& s) { draw_recurrent(s, Cell::kRelu, kFloat32, 16, false); });
}

}  // namespace ingot::conformance

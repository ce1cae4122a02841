// Scales here are powers of two, so that every result is exact, halves included.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu_gemm/layer.h"

namespace ingot::cpu_gemm {
namespace {

using enum ScalarFn;

// A value of the graph, and what it should hold.
class Followed {
 public:
  Followed(Trial& trial, Value value, Data data, int channel_axis)
      : trial_(&trial), value_(value), data_(std::move(data)), channel_axis_(channel_axis) {}

  const Data& data() const { return data_; }
  void check(const std::string& kernel) const { trial_->check(value_, data_, kernel, 0); }

  Followed& cast(DType dtype) {
    value_ = trial_->builder().cast(value_, dtype);
    data_.dtype = dtype;
    return *this;
  }

  Followed& apply(ScalarFn fn, const Followed& other) {
    value_ = trial_->builder().apply(fn, {value_, other.value_});
    return follow(fn, [&](size_t index) { return other.data_.values[index]; });
  }

  Followed& apply(ScalarFn fn, double constant = 0) {
    Builder& builder = trial_->builder();
    value_ =
        info_of(fn).arity == 1 ? builder.apply(fn, {value_}) : builder.apply(fn, value_, constant);
    return follow(fn, [&](size_t) { return constant; });
  }

  // With 1, 2 and 4 times `unit` in turn.
  Followed& apply_by_channel(ScalarFn fn, double unit) {
    Ints shape(data_.shape.size(), 1);
    const int64_t channels = shape[channel_axis_] = data_.shape[channel_axis_];
    Data vector = zeros(shape);
    for (int64_t index = 0; index < channels; ++index)
      vector.values[index] = unit * (1 << index % 3);
    size_t inner = 1;
    for (size_t axis = channel_axis_ + 1; axis < shape.size(); ++axis) inner *= data_.shape[axis];
    value_ = trial_->builder().apply(fn, {value_, trial_->constant(vector)});
    return follow(fn, [&](size_t index) { return vector.values[index / inner % channels]; });
  }

  Followed& quantize(DType dtype) {
    const double low = dtype == DType::kInt8 ? INT8_MIN : 0;
    return apply(kRound).apply(kMax, low).apply(kMin, low + UINT8_MAX).cast(dtype);
  }

  // Whole numbers of the same shape, laid out as the back end likes.
  Followed residual(DType dtype) const {
    Data data = random_data(data_.shape, is_float(dtype) ? DType::kInt8 : dtype);
    data.dtype = dtype;
    const Value given = trial_->input(data, value_.shape());
    return {*trial_, trial_->builder().reduce(given, Reduction::kSum, {}), data, channel_axis_};
  }

 private:
  template <typename Other>
  Followed& follow(ScalarFn fn, const Other& other) {
    for (size_t index = 0; index < data_.values.size(); ++index) {
      double& value = data_.values[index];
      if (fn == kAdd) value += other(index);
      if (fn == kMul) value *= other(index);
      if (fn == kMax || fn == kRelu) value = std::max(value, other(index));
      if (fn == kMin) value = std::min(value, other(index));
      if (fn == kRound) value = std::nearbyint(value);
    }
    return *this;
  }

  Trial* trial_;
  Value value_;
  Data data_;
  int channel_axis_;
};

constexpr int kEndingCount = 7;

void add_ending(int ending, Followed& y) {
  if (ending == 0) return;
  double largest = 1;
  for (const double sum : y.data().values) largest = std::max(largest, std::abs(sum));
  y.cast(DType::kFloat32).apply_by_channel(kMul, std::exp2(7 - std::ceil(std::log2(largest))));
  if (largest > 0x1p20) return;  // a float would have no room for the rest
  y.apply_by_channel(kAdd, 8.5);
  switch (ending) {
    case 1: y.quantize(DType::kUInt8); break;
    case 2:
      y.apply(kAdd, y.residual(DType::kUInt8).cast(DType::kFloat32).apply(kMul, 0.5));
      y.quantize(DType::kUInt8);
      break;
    case 3: y.apply(kAdd, y.residual(DType::kFloat32)); break;
    case 4:
      y.apply(kRelu).apply_by_channel(kMul, 0.25).apply(kAdd, -99).quantize(DType::kInt8);
      break;
    case 5:
      y.apply(kAdd, y.residual(DType::kInt8).cast(DType::kFloat32).apply_by_channel(kMul, 0.25));
      y.apply(kMul, 0.5).apply(kAdd, 3).quantize(DType::kInt8);
      break;
    default: y.apply(kRelu);
  }
}

// x86 can add the products of 16, 8 and 4 such weights in 16 bits, or none.
constexpr int kWeightLimits[] = {16, 32, 64, 128};

Data random_weights(const Ints& shape, int limit) {
  Data weight = random_data(shape, DType::kInt8);
  for (double& value : weight.values) value = std::floor(value * limit / 128);
  return weight;
}

void check_product(const Data& x, const Data& weight, int ending, const Shape& shape = {}) {
  const int64_t depth = weight.shape[1];
  Ints result = x.shape;
  result.back() = weight.shape[0];
  Data sums = zeros(result, DType::kInt32);
  for (size_t index = 0; index < sums.values.size(); ++index) {
    const double* left = &x.values[index / result.back() * depth];
    const double* right = &weight.values[index % result.back() * depth];
    for (int64_t step = 0; step < depth; ++step) sums.values[index] += left[step] * right[step];
  }
  Trial trial;
  const Value product = trial.builder().matmul(trial.input(x, shape), trial.constant(weight));
  Followed y(trial, product, sums, static_cast<int>(result.size()) - 1);
  add_ending(ending, y);
  y.check("integer matmul");
}

TEST(IntegerMatMul, AwkwardShapes) {
  int turn = 0;
  for (const auto& [rows, columns, depth] : std::vector<std::array<int64_t, 3>>{{1, 2, 1},
                                                                                {13, 70, 64},
                                                                                {7, 33, 30},
                                                                                {64, 48, 128},
                                                                                {2, 700, 20},
                                                                                {450, 9, 12},
                                                                                {33, 17, 131},
                                                                                {3, 20, 4500},
                                                                                {48, 130, 64},
                                                                                {5, 16, 3},
                                                                                {40, 64, 200},
                                                                                {4, 96, 76},
                                                                                {100, 200, 36},
                                                                                {16, 31, 192}}) {
    SCOPED_TRACE(fmt::format("{} x {} x {}, turn {}", rows, columns, depth, turn));
    check_product(random_data({rows, depth}, turn % 3 == 2 ? DType::kInt8 : DType::kUInt8),
                  random_weights({columns, depth}, kWeightLimits[turn % 4]), turn % kEndingCount);
    ++turn;
  }
}

TEST(IntegerMatMul, DynamicRows) {
  check_product(random_data({2, 19, 24}, DType::kUInt8), random_weights({40, 24}, 16), 2,
                {2, Size(Symbol{"length", {1, 99}, 8}), 24});
}

// One weight too many for a run must be noticed, wherever it is.
TEST(IntegerMatMul, NeverSaturates) {
  Data x = zeros({7, 48}, DType::kUInt8);
  std::fill(x.values.begin(), x.values.end(), UINT8_MAX);
  for (const int limit : kWeightLimits) {
    for (const int sign : {1, -1}) {
      for (const int excess : {0, 1}) {
        Data weight = zeros({20, 48}, DType::kInt8);
        std::fill(weight.values.begin(), weight.values.end(), sign * std::min(limit, 126));
        weight.values[weight.values.size() - limit] += sign * excess;
        weight.values[0] = 0;  // or it would be a literal, not a weight
        check_product(x, weight, 0);
      }
    }
  }
}

void check_layers(const std::string& kernel, const std::vector<Layer>& layers) {
  int turn = 0;
  for (const Layer& layer : layers) {
    SCOPED_TRACE(fmt::format("layer {}", turn));
    const Data x = random_data(layer.image, turn % 3 == 2 ? DType::kInt8 : DType::kUInt8);
    const Data weight = random_weights(weight_shape_of(layer), kWeightLimits[turn % 4]);
    Shape shape(layer.image.begin(), layer.image.end());
    if (layer.is_dynamic) {
      shape[0] = Size(Symbol{"batch", {1, 8}, 4});
      shape[3] = Size(Symbol{"width", {3, 100}, 32});
    }
    Trial trial;
    Data sums = convolve(layer, x, weight);
    sums.dtype = DType::kInt32;
    const Value image = trial.input(x, shape);
    Followed y(trial, add_conv(trial.builder(), layer, image, trial.constant(weight)), sums, 1);
    add_ending(turn++ % kEndingCount, y);
    y.check(kernel);
  }
}

TEST(IntegerConv, Direct) {
  check_layers("integer conv", {
                                   {{2, 16, 11, 13}, 19, {3, 3}, 2, 1},
                                   {{2, 3, 37, 41}, 20, {7, 7}, 2, 3},
                                   {{1, 16, 9, 20}, 8, {5, 3}, 1, 2, 2},
                                   {{1, 130, 6, 7}, 70, {3, 3}, 2, 1},
                                   {{1, 12, 12, 12}, 33, {9, 9}, 1, 4},
                                   {{2, 24, 9, 9}, 40, {1, 1}, 2},
                                   {{2, 20, 5, 15}, 12, {2, 4}},
                                   {{1, 8, 4, 4}, 5, {1, 1}, 1, 3},
                                   {{1, 64, 8, 8}, 48, {1, 1}},
                                   {{1, 1400, 3, 3}, 9, {3, 3}, 2, 1},
                                   {{2, 20, 50}, 24, {3}, 2, 1},
                                   {{2, 8, 5, 6, 7}, 10, {3, 2, 3}, 2, 1},
                                   {{3, 12, 7, 10}, 17, {3, 3}, 2, 1, 1, 1, true, true},
                                   {{3, 9, 7, 10}, 17, {3, 3}, 2, 1, 1, 1, true, true},
                                   {{1, 64, 4, 40}, 32, {3, 3}, 2, 1},
                               });
}

TEST(IntegerConv, Groups) {
  check_layers("integer conv", {
                                   {{2, 12, 8, 9}, 18, {3, 3}, 1, 1, 1, 3},
                                   {{1, 5, 7, 7}, 15, {3, 3}, 1, 1, 1, 5},
                                   {{1, 64, 5, 5}, 72, {1, 1}, 1, 0, 1, 2},
                                   {{1, 6, 4, 5, 6}, 6, {3, 3, 3}, 1, 1, 1, 6},
                               });
}

TEST(Codes, AreMadeAndReadByMaps) {
  for (const DType dtype : {DType::kUInt8, DType::kInt8}) {
    for (const Ints& shape : {Ints{3, 1500}, Ints{37, 5}}) {
      Trial trial;
      const Data data = random_data(shape, dtype);
      Followed x(trial, trial.input(data), data, 1);
      x.cast(DType::kFloat32).apply_by_channel(kMul, 0.25).apply(kMul, 2).apply(kAdd, -7);
      x.quantize(dtype).check("map");
    }
  }
}

TEST(Codes, ArePooled) {
  constexpr int64_t kChannels = 75;
  for (const DType dtype : {DType::kUInt8, DType::kInt8}) {
    const Data x = random_data({1, kChannels, 2, 6}, dtype);
    Data expected = zeros({1, kChannels, 1, 3}, dtype);
    for (size_t index = 0; index < expected.values.size(); ++index) {
      const double* taps = &x.values[index / 3 * 12 + index % 3 * 2];
      expected.values[index] = std::max({taps[0], taps[1], taps[6], taps[7]});
    }
    Trial trial;
    const WindowSpec spec = {{2, 2}, {1, 1}, {0, 0}, {0, 0}};
    trial.check(trial.builder().pool(trial.input(x), Reduction::kMax, {2, 2}, spec), expected,
                "pool", 0);
  }
}

}  // namespace
}  // namespace ingot::cpu_gemm

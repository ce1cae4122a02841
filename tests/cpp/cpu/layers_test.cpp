// Pooling, the plain products, and recurrent layers.
#include "cpu/kernel_case.h"
#include "cpu/reference.h"

namespace ingot::cpu::testing {
namespace {

struct Windowing {
  Ints input;  // spatial sizes, as the others are
  Ints output;
  Ints window;
  Ints strides;
  Ints dilations;
  Ints pad_before;

  Attributes attributes() const {
    return Attributes()
        .set(attr::kStrides, strides)
        .set(attr::kDilations, dilations)
        .set(attr::kPadBefore, pad_before);
  }

  // Calls visit(tap, index in the input) for each tap inside the input.
  void for_each_tap(const Ints& result, const std::function<void(const Ints&, Ints)>& visit) const {
    for_each_index(window, [&](const Ints& tap) {
      Ints index = result;
      for (size_t k = 0; k < tap.size(); ++k) {
        index[k + 2] = result[k + 2] * strides[k] - pad_before[k] + tap[k] * dilations[k];
        if (index[k + 2] < 0 || index[k + 2] >= input[k]) return;
      }
      visit(tap, index);
    });
  }
};

std::vector<Windowing> windowings() {
  return {{{7, 8}, {4, 5}, {3, 3}, {2, 2}, {1, 1}, {1, 1}},
          {{3, 4, 6}, {2, 2, 6}, {2, 3, 3}, {1, 2, 1}, {1, 1, 2}, {0, 1, 3}}};
}

Ints images(int64_t channels, Ints spatial) {
  spatial.insert(spatial.begin(), {2, channels});
  return spatial;
}

void expect_pool(const Windowing& w, const Tensor& x, Reduction reduction, Layout layout) {
  const auto attributes =
      w.attributes().set(attr::kWindow, w.window).set(attr::kReduction, reduction);
  KernelCase{Op::kPool, attributes, {x}, {Tensor(x.dtype, images(x.shape[1], w.output), layout)}}
      .expect(
          [&](int, const Ints& result) {
            std::vector<Number> taps;
            w.for_each_tap(result,
                           [&](const Ints&, const Ints& index) { taps.push_back(x.get(index)); });
            return reduced(reduction, taps);
          },
          rounding_of(x.dtype, 16));
}

TEST(Pool, CountsOnlyTapsInsideTheImage) {
  for (const Windowing& w : windowings()) {
    Tensor wide = Tensor::random(DType::kFloat32, images(83, w.input), Layout::kChannelsLast);
    wide.set(Ints(wide.shape.size(), 1), NAN);
    expect_pool(w, wide, Reduction::kMax, Layout::kChannelsLast);
    expect_pool(w, wide, Reduction::kMean, Layout::kDense);
    for (const DType dtype : kDTypes) {
      expect_pool(w, Tensor::random(dtype, images(5, w.input), Layout::kChannelsLast),
                  Reduction::kMax, Layout::kChannelsLast);
      expect_pool(w, Tensor::random(dtype, images(2, w.input)), Reduction::kSum, Layout::kGapped);
    }
  }
}

TEST(PlainConv, TakesGroupsAndAnyLayout) {
  for (const Windowing& w : windowings()) {
    for (const DType dtype : {DType::kUInt8, DType::kInt64, DType::kFloat64}) {
      Ints weight_shape = w.window;
      weight_shape.insert(weight_shape.begin(), 4);
      weight_shape.push_back(3);
      const Tensor x = Tensor::random(dtype, images(6, w.input), Layout::kGapped);
      const Tensor weight = Tensor::random(dtype, weight_shape, Layout::kReversed);
      const auto reference = [&](int, const Ints& result) {
        Number sum = 0;
        w.for_each_tap(result, [&](Ints tap, Ints index) {
          tap.insert(tap.begin(), result[1]);
          for (tap.push_back(0); tap.back() < 3; ++tap.back()) {
            index[1] = result[1] / 2 * 3 + tap.back();
            sum += x.get(index) * weight.get(tap);
          }
        });
        return sum;
      };
      KernelCase{Op::kConv,
                 w.attributes().set(attr::kGroups, 2),
                 {x, weight},
                 {Tensor(dtype, images(4, w.output))}}
          .expect(reference, rounding_of(dtype, 64));
    }
  }
}

TEST(PlainMatMul, TakesBatchesAndAnyLayout) {
  for (const DType dtype : {DType::kUInt8, DType::kInt32, DType::kFloat64}) {
    for (const Ints& b_shape : {Ints{2, 34, 7}, Ints{34, 7}, Ints{34, 0}}) {
      const Tensor a = Tensor::random(dtype, {2, 33, b_shape.back()}, Layout::kReversed);
      const Tensor b = Tensor::random(dtype, b_shape);
      KernelCase{Op::kMatMul, {}, {a, b}, {Tensor(dtype, {2, 33, 34}, Layout::kGapped)}}.expect(
          [&](int, const Ints& i) {
            Number sum = 0;
            for (int64_t k = 0; k < b_shape.back(); ++k) {
              sum += a.get({i[0], i[1], k}) *
                     b.get(b_shape.size() == 2 ? Ints{i[2], k} : Ints{i[0], i[2], k});
            }
            return sum;
          },
          rounding_of(dtype, 16));
    }
  }
}

Number sigmoid(Number x) {
  return 1 / (1 + expl(-x));
}

// Gives every h, the last h and the last c.
std::vector<Tensor> recur(Cell cell, bool reverse, const std::vector<Tensor>& inputs) {
  const Tensor& x = inputs[0];
  const auto widened = [](const Tensor& tensor) {
    return Tensor(DType::kFloat64, tensor.shape).fill([&](const Ints& i) { return tensor.get(i); });
  };
  Tensor h = widened(inputs[3]);
  Tensor c = widened(inputs.back());
  const int64_t width = h.shape[1];
  Tensor every(DType::kFloat64, {x.shape[0], x.shape[1], width});
  for (int64_t step = 0; step < x.shape[0]; ++step) {
    const int64_t time = reverse ? x.shape[0] - 1 - step : step;
    const Tensor before = h;
    h.fill([&](const Ints& i) {
      const auto gate = [&](int number, Number scale = 1) {
        const int64_t row = number * width + i[1];
        Number sum = inputs[2].get({row});
        for (int64_t k = 0; k < width; ++k) sum += inputs[1].get({row, k}) * before.get({i[0], k});
        return x.get({time, i[0], row}) + scale * sum;
      };
      if (cell == Cell::kTanh) return tanhl(gate(0));
      if (cell == Cell::kRelu) return fmaxl(gate(0), 0);
      if (cell == Cell::kGru) {
        const Number update = sigmoid(gate(1));
        return (1 - update) * tanhl(gate(2, sigmoid(gate(0)))) + update * before.get(i);
      }
      c.set(i, sigmoid(gate(1)) * c.get(i) + sigmoid(gate(0)) * tanhl(gate(2)));
      return sigmoid(gate(3)) * tanhl(c.get(i));
    });
    for_each_index(h.shape, [&](const Ints& i) { every.set({time, i[0], i[1]}, h.get(i)); });
  }
  return {every, h, c};
}

TEST(Recurrent, RunsEveryCellBothWays) {
  constexpr int64_t kWidth = 70;
  int turn = 0;
  for (const Cell cell : {Cell::kLstm, Cell::kGru, Cell::kTanh, Cell::kRelu}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16}) {
      const int64_t rows = kWidth * (cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1);
      const bool reverse = ++turn % 2 == 0;
      Tensor weight = Tensor::random(dtype, {rows, kWidth}, kLayouts[turn / 3 % 3]);
      weight.fill([&](const Ints& i) { return weight.get(i) / 16; });
      const Tensor state = Tensor::random(dtype, {2, kWidth}, Layout::kGapped);
      KernelCase test{Op::kRecurrent,
                      Attributes().set(attr::kCell, cell).set(attr::kReverse, reverse),
                      {Tensor::random(dtype, {3, 2, rows}, kLayouts[turn % 3]), weight,
                       Tensor::random(dtype, {rows}), state},
                      {Tensor(dtype, {3, 2, kWidth}, Layout::kReversed), state}};
      if (cell == Cell::kLstm) {
        test.inputs.push_back(Tensor::random(dtype, state.shape));
        test.outputs.push_back(state);
      }
      const std::vector<Tensor> wanted = recur(cell, reverse, test.inputs);
      test.expect([&](int output, const Ints& index) { return wanted[output].get(index); },
                  rounding_of(dtype, 32));
    }
  }
}

}  // namespace
}  // namespace ingot::cpu::testing

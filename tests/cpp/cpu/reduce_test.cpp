// Operations that run along axes.
#include <algorithm>
#include <numeric>

#include "cpu/kernel_case.h"
#include "cpu/reference.h"

namespace ingot::cpu::testing {
namespace {

using enum Reduction;

void expect_reduction(const Tensor& x, Reduction reduction, const Ints& axes, Tolerance tolerance) {
  SCOPED_TRACE(::testing::PrintToString(axes));
  Ints kept = x.shape;
  Ints gone(x.shape.size(), 1);
  for (const int64_t axis : axes) std::swap(kept[axis], gone[axis]);
  const auto attributes = Attributes().set(attr::kAxes, axes).set(attr::kReduction, reduction);
  KernelCase{Op::kReduce, attributes, {x}, {Tensor(x.dtype, kept, Layout::kGapped)}}.expect(
      [&](int, Ints index) {
        std::vector<Number> values;
        for_each_index(gone, [&](const Ints& within) {
          for (const int64_t axis : axes) index[axis] = within[axis];
          values.push_back(x.get(index));
        });
        return reduced(reduction, values);
      },
      tolerance);
}

Tensor with_nans(Tensor x) {
  int count = 0;
  if (is_float(x.dtype)) x.fill([&](const Ints& i) { return ++count % 97 == 0 ? NAN : x.get(i); });
  return x;
}

TEST(Reduce, TakesAnyAxesDTypeAndLayout) {
  int turn = 0;
  for (const DType dtype : kDTypes) {
    for (const Ints& axes : {Ints{0}, Ints{1}, Ints{2}, Ints{0, 2}, Ints{0, 1, 2}}) {
      const Tensor x = Tensor::random(dtype, {35, 3, 41}, kLayouts[turn++ % 3]);
      expect_reduction(x, kSum, axes, rounding_of(dtype, 256));
      expect_reduction(with_nans(x), turn % 2 == 0 ? kMax : kMin, axes, {});
    }
    expect_reduction(Tensor::random(dtype, {5, 7}), kProduct, {1}, rounding_of(dtype, 8));
  }
}

TEST(Reduce, LongSumsStayAccurate) {
  const auto tenths = [](const Ints& shape) {
    return Tensor(DType::kFloat32, shape).fill([](const Ints& i) { return 0.1 * (1 + i[1] % 3); });
  };
  expect_reduction(tenths({2, 100'001}), kSum, {1}, rounding_of(DType::kFloat32, 4));
  expect_reduction(tenths({30'001, 9}), kMean, {0}, rounding_of(DType::kFloat32, 4));
  expect_reduction(tenths({130, 300}), kMean, {0}, rounding_of(DType::kFloat32, 4));
}

TEST(Reduce, FoldsGroupsOfChannels) {
  for (const Ints& shape : {Ints{70, 50, 3}, Ints{9000, 2, 4}, Ints{3, 5, 32}}) {
    expect_reduction(Tensor::random(DType::kFloat32, shape), kMean, {0, 2},
                     rounding_of(DType::kFloat32));
    expect_reduction(Tensor::random(DType::kInt16, shape), kMin, {0, 2}, {});
  }
}

TEST(Reduce, OfNothingGivesTheIdentity) {
  for (const Reduction reduction : {kSum, kProduct, kMean}) {
    expect_reduction(Tensor(DType::kFloat32, {3, 0, 2}), reduction, {1, 2}, {});
  }
}

// Calls `check` with inputs of every dtype, which hold ties and NaN, and with each axis.
void for_each_line_case(const std::function<void(const Tensor&, int)>& check) {
  for (const DType dtype : kDTypes) {
    for (int axis = 0; axis < 3; ++axis) {
      const Layout layout = kLayouts[(axis + static_cast<int>(dtype)) % 3];
      check(with_nans(Tensor::random(dtype, {5, 2, 50}, layout)), axis);
    }
  }
}

// Indices of a line in ascending or descending order.
Ints sorted_order(const std::vector<Number>& line, bool descending) {
  const auto less = [](Number a, Number b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  Ints order(line.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return descending ? less(line[b], line[a]) : less(line[a], line[b]);
  });
  return order;
}

TEST(ArgReduce, PicksTheFirstAndPrefersNan) {
  for_each_line_case([](const Tensor& x, int axis) {
    Ints shape = x.shape;
    shape[axis] = 1;
    for (const Reduction reduction : {kMax, kMin}) {
      const auto attributes = Attributes().set(attr::kAxis, axis).set(attr::kReduction, reduction);
      KernelCase{Op::kArgReduce, attributes, {x}, {Tensor(DType::kInt64, shape)}}.expect(
          [&](int, const Ints& index) {
            std::vector<Number> line = line_through(x, index, axis);
            for (Number& value : line) value = reduction == kMax ? value : -value;
            return sorted_order(line, true)[0];
          });
    }
  });
}

TEST(Scan, IsInclusive) {
  for_each_line_case([](const Tensor& x, int axis) {
    for (const Reduction reduction : {kSum, kMax}) {
      const auto attributes = Attributes().set(attr::kAxis, axis).set(attr::kReduction, reduction);
      KernelCase{Op::kScan, attributes, {x}, {Tensor(x.dtype, x.shape)}}.expect(
          [&](int, const Ints& index) {
            std::vector<Number> line = line_through(x, index, axis);
            line.resize(index[axis] + 1);
            return reduced(reduction, line);
          },
          rounding_of(x.dtype, 32));
    }
  });
}

TEST(Sort, IsStableAndMayStopEarly) {
  for_each_line_case([](const Tensor& x, int axis) {
    for (const bool descending : {false, true}) {
      Ints shape = x.shape;
      if (descending || axis == 2) shape[axis] = descending ? 2 : 7;
      const auto attributes =
          Attributes().set(attr::kAxis, axis).set(attr::kDescending, descending);
      const Tensor indices(DType::kInt64, shape, Layout::kReversed);
      KernelCase{Op::kSort, attributes, {x}, {Tensor(x.dtype, shape), indices}}.expect(
          [&](int output, const Ints& index) -> Number {
            const std::vector<Number> line = line_through(x, index, axis);
            const int64_t source = sorted_order(line, descending)[index[axis]];
            return output == 0 ? line[source] : source;
          });
    }
  });
}

// Calls `check` with rows that are short, ragged and long, in each type that the kernels take.
void for_each_row_case(const std::function<void(const Tensor&)>& check) {
  int turn = 0;
  for (const Ints& shape : {Ints{4, 1}, Ints{300, 3}, Ints{19, 77}, Ints{5, 256}, Ints{4, 5000}}) {
    for (const DType dtype :
         {DType::kFloat32, DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      check(Tensor::random(dtype, shape, kLayouts[turn++ % 3]));
    }
  }
}

std::vector<Number> for_each_row(const Tensor& x,
                                 const std::function<Number(int64_t, Number)>& term,
                                 Reduction reduction) {
  std::vector<Number> results;
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    std::vector<Number> line = line_through(x, {row, 0}, 1);
    for (Number& value : line) value = term(row, value);
    results.push_back(reduced(reduction, line));
  }
  return results;
}

TEST(Softmax, HandlesLargeMaskedAndEmptyRows) {
  for_each_row_case([](Tensor x) {
    x.fill([&](const Ints& i) -> Number {
      if (i[0] == 0 || (i[0] == 1 && i[1] % 2 == 1)) return -INFINITY;
      return i[0] == 2 ? x.get(i) + 1000 : x.get(i);
    });
    const auto sums = for_each_row(
        x, [](int64_t, Number value) { return expl(value); }, kSum);
    for (const bool is_log : {false, true}) {
      const auto attributes =
          Attributes().set(attr::kLog, is_log).set(attr::kZeroEmptyRows, !is_log);
      KernelCase{Op::kSoftmax, attributes, {x}, {Tensor(x.dtype, x.shape)}}.expect(
          [&](int, const Ints& i) -> Number {
            if (is_log) return x.get(i) - logl(sums[i[0]]);
            return i[0] == 0 ? 0 : expl(x.get(i)) / sums[i[0]];
          },
          rounding_of(x.dtype, 4));
    }
  });
}

TEST(Norm, CentresScalesAndRunsAnEpilogue) {
  for_each_row_case([](const Tensor& x) {
    const Tensor weight = Tensor::random(x.dtype, {x.shape[1]});
    const Tensor bias = Tensor::random(x.dtype, {1}).broadcast({x.shape[1]});
    const Tensor extra = Tensor::random(x.dtype, x.shape, Layout::kReversed);
    for (const bool centered : {false, true}) {
      const auto means = for_each_row(
          x, [&](int64_t, Number v) { return centered ? v : 0; }, kMean);
      const auto variances = for_each_row(
          x, [&](int64_t row, Number v) { return powl(v - means[row], 2); }, kMean);
      const auto attributes = Attributes().set(attr::kEpsilon, 0.1).set(attr::kCentered, centered);
      KernelCase test{Op::kNorm, attributes, {x, weight, bias}, {Tensor(x.dtype, x.shape)}};
      if (!centered) {
        ScalarProgram& p = test.program;
        p.add(ScalarFn::kSub, {p.add_input(0, x.dtype), p.add_input(1, x.dtype)});
        test.inputs.push_back(extra);
      }
      test.expect(
          [&](int, const Ints& i) {
            const Number scaled = (x.get(i) - means[i[0]]) / sqrtl(variances[i[0]] + 0.1L);
            return scaled * weight.get({i[1]}) + bias.get({i[1]}) - (centered ? 0 : extra.get(i));
          },
          rounding_of(x.dtype, 8));
    }
  });
}

}  // namespace
}  // namespace ingot::cpu::testing

#include <algorithm>
#include <bit>
#include <cmath>

#include "cpu/kernel_case.h"

namespace ingot::cpu::testing {
namespace {

using enum ScalarFn;
using Function = Number (*)(Number);
using Binary = Number (*)(Number, Number);

KernelCase applying(ScalarFn fn, const std::vector<Tensor>& inputs) {
  ScalarProgram program;
  const int a = program.add_input(0, inputs[0].dtype);
  if (inputs.size() == 1) {
    program.add(fn, {a});
  } else {
    program.add(fn, {a, program.add_input(1, inputs[1].dtype)});
  }
  return {Op::kMap, {}, inputs, {Tensor(program.result_dtype(), inputs[0].shape)}, program};
}

// Every binade, the range where activations bend, and the special values.
std::vector<Number> float_sweep() {
  std::vector<Number> values = {INFINITY, -INFINITY, NAN, 0.0, -0.0, 88.7, 88.8, -103, -105, -1};
  for (uint32_t bits = 1; bits < 0x7f800000; bits += 2'000'003) {
    values.push_back(std::bit_cast<float>(bits));
    values.push_back(-std::bit_cast<float>(bits));
  }
  for (int step = -3000; step < 3000; ++step) values.push_back(step * 0.00337);
  return values;
}

Number sigmoid(Number x) {
  return 1 / (1 + std::exp(-x));
}

TEST(Map, KeepsTheStatedErrorOfEachFunction) {
  // In units of 2^-23, and as docs/cpu.md gives them.
  struct Bound {
    ScalarFn fn;
    Function reference;
    double relative;
    double absolute = 0x1p-103;
  };
  const Bound bounds[] = {
      {kExp, expl, 2},
      {kExpm1, expm1l, 4},
      {kLog, logl, 2},
      {kLog1p, log1pl, 3},
      {kTanh, tanhl, 2},
      {kErf, erfl, 2},
      {kSigmoid, sigmoid, 3},
      {kSilu, [](Number x) { return x * sigmoid(x); }, 3, 0x1p-90},
      {kGelu, [](Number x) { return x / 2 * erfcl(-x / sqrtl(2)); }, 2, 1},
      {kGeluTanh,
       [](Number x) { return x / 2 * (1 + tanhl(sqrtl(2 / M_PIl) * (x + 0.044715L * x * x * x))); },
       2, 1},
      {kHardSwish, [](Number x) { return x * std::clamp<Number>(x + 3, 0, 6) / 6; }, 2},
      {kRelu, [](Number x) { return x < 0 ? 0 : x; }, 0},
      {kRsqrt, [](Number x) { return 1 / sqrtl(x); }, 1},
      {kRound, nearbyintl, 0},
      {kFloor, floorl, 0},
      {kSin, sinl, 2},
      {kCos, cosl, 2},
      {kAtanh, atanhl, 1},
  };
  const Tensor x = Tensor::of(DType::kFloat32, float_sweep());
  for (const Bound& bound : bounds) {
    SCOPED_TRACE(info_of(bound.fn).name);
    applying(bound.fn, {x})
        .expect([&](int, const Ints& index) { return bound.reference(x.get(index)); },
                {bound.absolute * 0x1p-23, bound.relative * 0x1p-23});
  }
}

void expect_on_every_pair(ScalarFn fn, DType dtype, const std::vector<Number>& left,
                          const std::vector<Number>& right, Binary reference) {
  SCOPED_TRACE(info_of(fn).name);
  const Ints shape = {static_cast<int64_t>(left.size()), static_cast<int64_t>(right.size())};
  const Tensor a = Tensor(dtype, shape).fill([&](const Ints& index) { return left[index[0]]; });
  const Tensor b = Tensor(dtype, shape).fill([&](const Ints& index) { return right[index[1]]; });
  applying(fn, {a, b})
      .expect([&](int, const Ints& index) { return reference(a.get(index), b.get(index)); },
              {0, rounding_of(dtype).relative});
}

TEST(Map, PassesNanOnAndComparesAsIeeeDoes) {
  const std::vector<Number> values = {NAN, INFINITY, -INFINITY, 0, 1.5, -2.25, 7};
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    const auto check = [&](ScalarFn fn, Binary reference) {
      expect_on_every_pair(fn, dtype, values, values, reference);
    };
    check(kMax, [](Number a, Number b) { return std::isnan(a) || a > b ? a : b; });
    check(kMin, [](Number a, Number b) { return std::isnan(a) || a < b ? a : b; });
    check(kDiv, [](Number a, Number b) { return a / b; });
    check(kFmod, fmodl);
    check(kPow, powl);
    check(kNotEqual, [](Number a, Number b) -> Number { return a != b; });
    check(kLessEqual, [](Number a, Number b) -> Number { return a <= b; });
  }
}

TEST(Map, IntegersWrapRoundAndDivideAsPythonsDo) {
  const std::vector<Number> left = {0, 1, -1, 7, -7, 100, -128, 32767, 2147483647};
  const std::vector<Number> right = {1, -1, 2, -3, 100};
  for (const DType dtype : kDTypes) {
    if (!is_integer(dtype)) continue;
    const auto check = [&](ScalarFn fn, Binary reference) {
      expect_on_every_pair(fn, dtype, left, right, reference);
    };
    check(kAdd, [](Number a, Number b) { return a + b; });
    check(kSub, [](Number a, Number b) { return a - b; });
    check(kMul, [](Number a, Number b) { return a * b; });
    check(kDiv, [](Number a, Number b) { return truncl(a / b); });
    check(kFloorDiv, [](Number a, Number b) { return floorl(a / b); });
    check(kRemainder, [](Number a, Number b) { return a - floorl(a / b) * b; });
    check(kLess, [](Number a, Number b) -> Number { return a < b; });
    expect_on_every_pair(kShiftRight, dtype, left, {0, 1, 7, 70},
                         [](Number a, Number b) { return floorl(a / exp2l(b)); });
    expect_on_every_pair(kPow, dtype, {0, 1, -1, 3, -7}, {0, 1, 2, 7}, powl);
  }
  expect_on_every_pair(kAdd, DType::kInt64, {INT64_MAX - 1}, {1, -1},
                       [](Number a, Number b) { return a + b; });
  expect_on_every_pair(kDiv, DType::kInt64, {INT64_MIN}, {-1}, [](Number a, Number) { return a; });
}

TEST(Map, BoolsAreLogical) {
  const auto check = [&](ScalarFn fn, Binary reference) {
    expect_on_every_pair(fn, DType::kBool, {0, 1}, {0, 1}, reference);
  };
  check(kAdd, fmaxl);
  check(kOr, fmaxl);
  check(kMul, fminl);
  check(kAnd, fminl);
  check(kXor, [](Number a, Number b) { return a - b; });
}

TEST(Map, ReportsIntegerDivisionByZero) {
  applying(kFloorDiv, {Tensor::of(DType::kInt32, {1, 2}), Tensor::of(DType::kInt32, {1, 0})})
      .expect_failure(INGOT_BAD_INPUT, "division by zero");
}

TEST(Map, CastsBetweenEveryPairOfDTypes) {
  for (const DType from : kDTypes) {
    for (const DType to : kDTypes) {
      SCOPED_TRACE(name_of(from));
      const Tensor x = Tensor::random(from, {19, 21}, kLayouts[static_cast<int>(to) % 3]);
      ScalarProgram program;
      program.add_cast(program.add_input(0, from), to);
      KernelCase{Op::kMap, {}, {x}, {Tensor(to, x.shape)}, program}.expect(
          [&](int, const Ints& index) { return x.get(index); });
    }
  }
}

TEST(Map, RoundsToHalfTypesAtTheirLimits) {
  const Tensor x = Tensor::of(DType::kFloat32, float_sweep());
  for (const DType half : {DType::kFloat16, DType::kBFloat16}) {
    ScalarProgram program;
    program.add_cast(program.add_cast(program.add_input(0, x.dtype), half), x.dtype);
    KernelCase{Op::kMap, {}, {x}, {Tensor(x.dtype, x.shape)}, program}.expect(
        [&](int, const Ints& index) { return stored_as(half, x.get(index)); });
  }
}

TEST(Map, CopiesBetweenLayouts) {
  for (const DType dtype : {DType::kInt8, DType::kFloat16, DType::kFloat32, DType::kInt64}) {
    for (const Ints& shape : {Ints{}, Ints{0, 3}, Ints{3, 5, 37}, Ints{67, 2, 9}, Ints{300, 70}}) {
      for (const Layout layout : kLayouts) {
        const Tensor x = Tensor::random(dtype, shape, layout);
        const Tensor y(dtype, shape, layout == Layout::kDense ? Layout::kReversed : Layout::kDense);
        KernelCase{Op::kMap, {}, {x}, {y}, ScalarProgram::identity(dtype)}.expect(
            [&](int, const Ints& index) { return x.get(index); });
      }
    }
  }
}

TEST(Map, MixesBroadcastsLayoutsAndTypes) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat32, DType::kFloat64, DType::kInt16}) {
    for (const Ints& shape : {Ints{5, 3}, Ints{70, 16}, Ints{9, 37}, Ints{7, 2500}}) {
      const Tensor x = Tensor::random(dtype, shape, kLayouts[shape[0] % 3]);
      const Tensor row = Tensor::random(dtype, {1, shape[1]}).broadcast(shape);
      const Tensor column = Tensor::random(DType::kInt32, {shape[0], 1}).broadcast(shape);
      const Tensor mask = Tensor::random(DType::kBool, shape, Layout::kReversed);
      ScalarProgram p;
      const int product = p.add(kMul, {p.add_input(0, dtype), p.add_input(1, dtype)});
      const int sum = p.add(kAdd, {product, p.add_cast(p.add_input(2, DType::kInt32), dtype)});
      p.add(kSelect, {p.add_input(3, DType::kBool), sum, p.add_constant(3, dtype)});
      for (const Layout layout : kLayouts) {
        KernelCase{Op::kMap, {}, {x, row, column, mask}, {Tensor(dtype, shape, layout)}, p}.expect(
            [&](int, const Ints& i) {
              return mask.get(i) != 0 ? x.get(i) * row.get(i) + column.get(i) : 3;
            },
            rounding_of(dtype, 4));
      }
    }
  }
}

TEST(Map, RunsLongFunctionsOnRowsOfAnyShape) {
  const Ints shape = {11, 75};
  Tensor part_of_wider = Tensor::random(DType::kFloat32, {11, 90});
  part_of_wider.shape = shape;
  for (const Tensor& x :
       {part_of_wider, Tensor::random(DType::kFloat32, {11, 1}).broadcast(shape)}) {
    applying(kSigmoid, {x})
        .expect([&](int, const Ints& index) { return sigmoid(x.get(index)); },
                rounding_of(x.dtype));
  }
}

TEST(Map, HoldsManyValuesAtOnce) {
  constexpr int kTerms = 31;
  const Tensor x = Tensor::random(DType::kFloat64, {3, 333});
  ScalarProgram program;
  std::vector<int> multiples = {program.add_input(0, x.dtype)};
  for (int k = 1; k < kTerms; ++k) multiples.push_back(program.add(kAdd, {multiples.back(), 0}));
  int total = multiples.back();
  for (int k = kTerms - 2; k >= 0; --k) total = program.add(kAdd, {total, multiples[k]});
  KernelCase{Op::kMap, {}, {x}, {Tensor(x.dtype, x.shape)}, program}.expect(
      [&](int, const Ints& index) { return x.get(index) * kTerms * (kTerms + 1) / 2; },
      rounding_of(x.dtype, kTerms));
}

TEST(Map, FillsWithAConstant) {
  for (const DType dtype : kDTypes) {
    ScalarProgram program;
    program.add_constant(1, dtype);
    KernelCase{Op::kMap, {}, {}, {Tensor(dtype, {5, 41})}, program}.expect(
        [](int, const Ints&) { return 1; });
  }
}

TEST(Iota, Counts) {
  const auto attributes = Attributes().set(attr::kStart, {5}).set(attr::kStep, {-3});
  KernelCase{Op::kIota, attributes, {}, {Tensor(DType::kInt64, {9}, Layout::kGapped)}}.expect(
      [](int, const Ints& index) { return 5 - 3 * index[0]; });
}

TEST(Pad, SurroundsTheInput) {
  const auto attributes = Attributes().set(attr::kBefore, {1, 0, 2}).set(attr::kFill, 7);
  for (const DType dtype : kDTypes) {
    for (const Ints& shape : {Ints{2, 3, 20}, Ints{2, 0, 20}}) {
      const Tensor x = Tensor::random(dtype, shape, kLayouts[static_cast<int>(dtype) % 3]);
      KernelCase{Op::kPad, attributes, {x}, {Tensor(dtype, {4, 5, 22})}}.expect(
          [&](int, const Ints& i) {
            const bool is_inside = i[0] >= 1 && i[0] < 3 && i[1] < shape[1] && i[2] >= 2;
            return is_inside ? x.get({i[0] - 1, i[1], i[2] - 2}) : 7;
          });
    }
  }
}

}  // namespace
}  // namespace ingot::cpu::testing

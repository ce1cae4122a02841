#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "cpu_gemm/trial.h"

namespace ingot::cpu_gemm {
namespace {

// a [..., M, K] by b [..., N, K] or [N, K].
Data multiply(const Data& a, const Data& b) {
  const int64_t depth = a.shape.back();
  const int64_t rows = a.shape.end()[-2];
  const int64_t columns = b.shape.end()[-2];
  Ints shape = a.shape;
  shape.back() = columns;
  Data result = zeros(shape, a.dtype);
  for (int64_t index = 0; index < result.values.size(); ++index) {
    const int64_t row = index / columns;
    const int64_t batch = b.shape.size() > 2 ? row / rows : 0;
    const double* left = a.values.data() + row * depth;
    const double* right = b.values.data() + (batch * columns + index % columns) * depth;
    double sum = 0;
    for (int64_t step = 0; step < depth; ++step) sum += left[step] * right[step];
    result.values[index] = sum;
  }
  return result;
}

void check_product(const Data& a, const Data& b, bool is_weight, Tail tail, Shape a_shape = {}) {
  SCOPED_TRACE(fmt::format("{} by {}, weight {}, tail {}",
                           to_string(Shape(a.shape.begin(), a.shape.end())),
                           to_string(Shape(b.shape.begin(), b.shape.end())), is_weight, int(tail)));
  Trial trial;
  const Value left = trial.input(a, std::move(a_shape));
  Value y = trial.builder().matmul(left, is_weight ? trial.constant(b) : trial.input(b));
  Data expected = multiply(a, b);
  y = trial.add_tail(tail, y.rank() - 1, y, expected);
  trial.check(y, expected, "matmul");
}

TEST(MatMul, EveryTileShape) {
  int turn = 0;
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (const int64_t columns : {3, 8, 16, 23, 32, 41, 48, 61, 64, 150}) {
      ++turn;
      check_product(random_data({rows, 9 + turn % 4}), random_data({columns, 9 + turn % 4}),
                    turn % 3 != 0, kTails[turn % std::size(kTails)]);
    }
  }
}

TEST(MatMul, HalfWeightsThatStayNarrow) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    for (const int64_t rows : {1, 2, 3, 4, 5, 300}) {
      check_product(random_data({rows, 96}, dtype), random_data({70 + rows % 9, 96}, dtype), true,
                    Tail::kNone);
    }
  }
}

TEST(MatMul, LongSumsWithEveryTail) {
  const Data a = random_data({2, 5, 2203});
  const Data b = random_data({37, 2203});
  for (const Tail tail : {Tail::kNone, Tail::kResidualRelu, Tail::kSiluResidual}) {
    check_product(a, b, true, tail);
    check_product(a, b, false, tail);
  }
  check_product(a, b, true, Tail::kScaledBySample);
}

TEST(MatMul, ManyBlocks) {
  check_product(random_data({1003, 24}), random_data({70, 24}), true, Tail::kSiluResidual);
  check_product(random_data({101, 130}), random_data({531, 130}), true, Tail::kResidualRelu);
  check_product(random_data({203, 33}), random_data({211, 33}), false, Tail::kClamp);
  check_product(random_data({1, 700}), random_data({515, 700}), true, Tail::kBias);
}

TEST(MatMul, Batches) {
  check_product(random_data({2, 3, 11, 19}), random_data({2, 3, 29, 19}), false, Tail::kBias);
  check_product(random_data({3, 1, 40}), random_data({3, 17, 40}), true, Tail::kResidualRelu);
}

TEST(MatMul, StridedOperands) {
  const Data a = random_data({3, 9, 21});
  const Data b = random_data({18, 21});
  Data wide = random_data({3, 10, 30});
  Data transposed = zeros({21, 18});
  for (int64_t step = 0; step < 21; ++step) {
    for (int64_t row = 0; row < 27; ++row) {
      wide.values[(row / 9 * 10 + row % 9) * 30 + 2 + step] = a.values[row * 21 + step];
    }
    for (int64_t row = 0; row < 18; ++row) {
      transposed.values[step * 18 + row] = b.values[row * 21 + step];
    }
  }
  Trial trial;
  Builder& builder = trial.builder();
  const Value left = builder.slice(builder.slice(trial.input(wide), 2, 2, 21), 1, 0, 9);
  const Value right = builder.transpose(trial.input(transposed), 0, 1);
  trial.check(builder.matmul(left, right), multiply(a, b), "matmul");
}

TEST(MatMul, DynamicSizes) {
  const Size rows(Symbol{"rows", {0, 1000}, 8});
  for (const int64_t count : {1, 50}) {
    check_product(random_data({count, 20}), random_data({33, 20}), true, Tail::kResidualRelu,
                  {rows, 20});
  }
  const Size depth(Symbol{"depth", {0, 1000}, 8});
  for (const int64_t count : {0, 1, 77}) {
    const Data a = random_data({7, count});
    const Data b = random_data({19, count});
    Trial trial;
    const Value left = trial.input(a, {7, depth});
    const Value y = trial.builder().matmul(left, trial.input(b, {19, depth}));
    Data expected = multiply(a, b);
    const Value biased = trial.add_tail(Tail::kBias, 1, y, expected);
    trial.check(biased, expected, "matmul");
  }
}

TEST(MatMul, HalfTypesSumInFloat32) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    for (const bool is_weight : {true, false}) {
      check_product(random_data({9, 1100}, dtype), random_data({21, 1100}, dtype), is_weight,
                    is_weight ? Tail::kNone : Tail::kResidualRelu);
    }
  }
}

TEST(MatMul, BFloat16Pairs) {
  constexpr DType kType = DType::kBFloat16;
  int turn = 0;
  for (const int64_t rows : {1, 5, 16, 17, 32, 77}) {
    for (const int64_t columns : {7, 16, 33, 64, 90}) {
      const int64_t depth = Ints{2, 32, 50, 51, 128, 166, 64, 96}[++turn % 8];
      check_product(random_data({rows, depth}, kType), random_data({columns, depth}, kType),
                    turn % 3 != 0, kTails[turn % std::size(kTails)]);
    }
  }
  check_product(random_data({40, 2230}, kType), random_data({50, 2230}, kType), true, Tail::kBias);
  check_product(random_data({3, 140, 20}, kType), random_data({3, 50, 20}, kType), false,
                Tail::kNone);
}

TEST(MatMul, BFloat16IsRoundedInEveryTileShape) {
  constexpr DType kType = DType::kBFloat16;
  int turn = 0;
  for (const int64_t rows : {1, 2, 3, 4, 5, 6}) {
    for (const int64_t columns : {1, 16, 17, 32, 33, 47, 48, 49, 64, 70}) {
      check_product(random_data({rows, 18}, kType), random_data({columns, 18}, kType), true,
                    kTails[turn++ % std::size(kTails)]);
    }
  }
  // These sums take two chunks.
  for (const Tail tail : kTails) {
    check_product(random_data({14, 2230}, kType), random_data({70, 2230}, kType), true, tail);
  }
}

TEST(MatMul, GeluInItsTanhForm) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    for (const int64_t depth : {18, 2230}) {
      check_product(random_data({14, depth}, dtype), random_data({70, depth}, dtype), true,
                    Tail::kGeluTanh);
    }
  }
}

TEST(MatMul, NanAndInfinityPassThroughBounds) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    Data a = random_data({8, 12}, dtype);
    a.values[3] = NAN;
    a.values[40] = INFINITY;
    for (const Tail tail :
         {Tail::kResidualRelu, Tail::kClamp, Tail::kSilu, Tail::kGelu, Tail::kGeluTanh}) {
      check_product(a, random_data({20, 12}, dtype), true, tail);
    }
  }
}

}  // namespace
}  // namespace ingot::cpu_gemm

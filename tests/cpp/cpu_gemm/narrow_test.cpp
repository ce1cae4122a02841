// Products by weights that stay narrow in memory.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "cpu_gemm/trial.h"

namespace ingot::cpu_gemm {
namespace {

struct Product {
  int bits = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t groups = 0;
  int64_t group_size = 0;
  Tail tail = Tail::kNone;
  DType scale_dtype = DType::kFloat16;
  DType dtype = DType::kFloat32;

  int64_t depth() const { return groups * group_size; }
};

// Numbers that the kernel's rounding leaves as they are: each run of 32 holds the largest integer,
// and each group has a power of two of its own.
Data whole_steps(const Product& p) {
  const double largest = p.bits == 4 ? 127 : 32767;
  Data a = random_data({p.rows, p.depth()}, p.dtype);
  for (int64_t index = 0; index < a.values.size(); ++index) {
    const double steps = index % 32 == index / 32 % 32 ? largest : a.values[index] * largest;
    a.values[index] = std::round(steps) / (largest + 1) * (1 << index / p.group_size % 3);
  }
  return a;
}

void check_codes(const Product& p, const Data& a, const Data& codes,
                 const char* kernel = "matmul_quantized") {
  SCOPED_TRACE(fmt::format("{} bits, {} rows, {} columns, {} groups of {}", p.bits, p.rows,
                           p.columns, p.groups, p.group_size));
  Data scales = random_data({p.columns, p.groups}, p.scale_dtype);
  for (double& scale : scales.values) scale = std::round(scale * 512) / (512 << p.bits);
  const Data offsets = random_data({p.columns, p.groups}, p.scale_dtype);
  Data expected = zeros({p.rows, p.columns}, p.dtype);
  for (int64_t index = 0; index < p.columns * p.depth(); ++index) {
    const int byte = static_cast<int>(codes.values[index * p.bits / 8]);
    const int code = p.bits == 8 ? byte : byte >> index % 2 * 4 & 15;
    const int64_t group = index / p.group_size;
    const double weight = code * scales.values[group] + offsets.values[group];
    for (int64_t row = 0; row < p.rows; ++row) {
      expected.values[row * p.columns + index / p.depth()] +=
          weight * a.values[row * p.depth() + index % p.depth()];
    }
  }
  Trial trial;
  const Value left = trial.input(a, {Size(Symbol{"rows", {0, 512}, 8}), p.depth()});
  const Value y = trial.builder().quantized_matmul(
      left, trial.constant(codes), trial.constant(scales), trial.constant(offsets), p.bits);
  trial.check(trial.add_tail(p.tail, 1, y, expected), expected, kernel);
}

Data random_codes(const Product& p) {
  return random_data({p.columns, p.depth() * p.bits / 8}, DType::kUInt8);
}

void check_codes(const Product& p) {
  check_codes(p, whole_steps(p), random_codes(p));
}

TEST(QuantizedMatMul, EveryTileShapeAndTail) {
  int turn = 0;
  for (const int bits : {4, 8}) {
    for (const int64_t rows : {1, 2, 3, 4, 5, 6, 13}) {
      for (const int64_t columns : {3, 32, 77}) {
        ++turn;
        check_codes({bits, rows, columns, 1 + turn % 3, 32 * (1 + turn % 4),
                     kTails[turn % std::size(kTails)],
                     turn % 5 == 0 ? DType::kFloat32 : DType::kFloat16});
      }
    }
  }
}

TEST(QuantizedMatMul, SeveralBlocksAndTasks) {
  check_codes({4, 301, 150, 2, 32, Tail::kSiluResidual});
  check_codes({8, 1, 300, 9, 128, Tail::kResidualRelu});
  check_codes({4, 0, 20, 2, 32});
}

TEST(QuantizedMatMul, HalfActivations) {
  check_codes({4, 7, 40, 3, 32, Tail::kNone, DType::kFloat16, DType::kFloat16});
  check_codes({4, 1, 40, 3, 64, Tail::kNone, DType::kFloat16, DType::kBFloat16});
}

TEST(QuantizedMatMul, TheLargestSumsDoNotOverflow) {
  for (const int bits : {4, 8}) {
    const Product p = {bits, 2, 9, 1, 1024};
    Data a = zeros({p.rows, p.depth()});
    for (size_t i = 0; i < a.values.size(); ++i) a.values[i] = i < p.depth() ? 3 : -3;
    Data codes = random_codes(p);
    std::fill(codes.values.begin() + 1, codes.values.end(), 255);
    check_codes(p, a, codes);
  }
}

TEST(QuantizedMatMul, ZerosGiveZerosAndNanStaysInItsRow) {
  for (const int bits : {4, 8}) {
    const Product p = {bits, 3, 20, 2, 64};
    Data a = whole_steps(p);
    std::fill_n(a.values.begin(), p.depth(), 0);
    a.values[p.depth() + 70] = NAN;
    check_codes(p, a, random_codes(p));
  }
}

TEST(QuantizedMatMul, GroupsThatSplitARunAreSpeltOut) {
  const Product p = {4, 3, 20, 3, 16};
  check_codes(p, random_data({p.rows, p.depth()}), random_codes(p), "matmul");
}

}  // namespace
}  // namespace ingot::cpu_gemm

#include "compiler/ir/size.h"

#include <gtest/gtest.h>

#include <random>

#include "compiler/error.h"

namespace ingot {
namespace {

const Size kBatch(Symbol{"batch", {1, 32}, 8});
const Size kLength(Symbol{"length", {2, kUnbounded}, 100});

TEST(SizeTest, EqualPolynomialsCompareEqual) {
  EXPECT_EQ((kBatch + 1) * (kLength - 1), kLength * kBatch + kLength - kBatch - 1);
  EXPECT_EQ(kBatch * 3 - kBatch - kBatch * 2, 0);
  EXPECT_NE(kBatch, kLength);
  EXPECT_EQ((kBatch * kLength * 2 - kBatch + 3).to_string(), "2*batch*length - batch + 3");
}

TEST(SizeTest, DivisionSimplifies) {
  const Size half = floor_div(kLength - 1, 2) + 1;
  EXPECT_EQ(floor_div(half - 1, 2) + 1, ceil_div(kLength, 4));
  EXPECT_EQ(divide_exactly(half * half * kBatch * 6, half * 3), half * kBatch * 2);
  EXPECT_EQ(divide_exactly(kBatch + 1, kLength), std::nullopt);
  EXPECT_EQ(mod(kLength * 8 + 3, 4), 3);
  EXPECT_EQ(floor_div(-7, 2), -4);
}

TEST(SizeTest, ProvesOrder) {
  EXPECT_EQ(min(kLength, kUnbounded), kLength);
  EXPECT_EQ(max(kBatch, 0), kBatch);
  EXPECT_TRUE(known_less_equal(kLength, kLength * kBatch));
  EXPECT_TRUE(known_less_equal(min(kLength, 512), kLength));
  EXPECT_TRUE(known_less(floor_div(kLength, 2), kLength));
  EXPECT_FALSE(known_less_equal(kBatch, kLength));
}

TEST(SizeTest, OverflowIsRefused) {
  EXPECT_THROW(Size(kUnbounded) * 2, CompileError);
}

// An expression beside its value, worked out without any simplification.
struct Sample {
  Size size;
  int64_t value;
};

Sample combine(const Sample& a, const Sample& b, uint32_t choice) {
  const int64_t divisor = 2 + choice / 8 % 5;
  const int64_t rest = (a.value % divisor + divisor) % divisor;
  switch (choice % 8) {
    case 0: return {a.size + b.size, a.value + b.value};
    case 1: return {a.size - b.size, a.value - b.value};
    case 2: return {a.size * b.size, a.value * b.value};
    case 3: return {min(a.size, b.size), std::min(a.value, b.value)};
    case 4: return {max(a.size, b.size), std::max(a.value, b.value)};
    case 5: return {mod(a.size, divisor), rest};
    default: return {floor_div(a.size, divisor), (a.value - rest) / divisor};
  }
}

TEST(SizeTest, SimplificationAndProofsAgreeWithArithmetic) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const int64_t batch = 1 + random() % 32;
    const int64_t length = 2 + random() % 40;
    const auto bind = [&](const Symbol& s) { return Size(s.name == "batch" ? batch : length); };
    std::vector<Sample> pool = {{kBatch, batch}, {kLength, length}, {3, 3}, {-2, -2}};
    for (int step = 0; step < 5; ++step) {
      const Sample other = pool[random() % 4];
      const Sample next = combine(pool[random() % pool.size()], other, random());
      ASSERT_EQ(next.size.substitute(bind).value(), next.value) << next.size.to_string();
      ASSERT_LE(next.size.range().min, next.value) << next.size.to_string();
      ASSERT_GE(next.size.range().max, next.value) << next.size.to_string();
      ASSERT_TRUE(next.value <= other.value || !known_less_equal(next.size, other.size));
      pool.push_back(next);
    }
  }
}

}  // namespace
}  // namespace ingot

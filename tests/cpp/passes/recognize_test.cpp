#include <cmath>
#include <limits>

#include "passes/pass_fixture.h"

namespace ingot {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Recognize : public PassTest {
 protected:
  Value mean(Value x, int axis) { return b.reduce(x, Reduction::kMean, {axis}); }

  // `adjust` stands between the scaled scores, [2, 3, 4, 4], and the softmax.
  void attend(const std::function<Value(Value)>& adjust) {
    const Value q = input({2, 3, 4, 8});
    const Value scores = b.apply(kDiv, b.matmul(q, input({2, 3, 4, 8})), 3);
    const Value weights = b.softmax(adjust(scores), -1, false);
    output(b.matmul(weights, b.transpose(input({2, 3, 4, 8}), 2, 3)));
  }

  Value filled(Value scores, Value stays, double fill) {
    return b.apply(kSelect, {stays, scores, b.scalar(fill, scores.dtype())});
  }

  Value mask_with_an_empty_row() {
    const bool stays[] = {true, false, true, true, false, false, false, false};
    return input(copy_constant(DType::kBool, {2, 1, 1, 4}, stays));
  }
};

TEST_F(Recognize, Activations) {
  const Value x = b.apply(kMul, input({40}), 5);
  const Value erf = b.apply(kErf, {b.apply(kDiv, x, std::sqrt(2))});
  output(b.apply(kMul, mul(x, b.apply(kAdd, erf, 1)), 0.5));
  const Value cubic = add(x, b.apply(kMul, b.apply(kPow, x, 3), 0.044715));
  const Value tanh = b.apply(kTanh, {b.apply(kMul, cubic, 0.7978845608)});
  output(mul(b.apply(kMul, x, 0.5), b.apply(kAdd, tanh, 1)));
  output(mul(b.apply(kSigmoid, {x}), x));
  output(mul(x, b.apply(kDiv, b.apply(kMin, b.apply(kMax, b.apply(kAdd, x, 3), 0), 6), 6)));
  EXPECT_EQ(work_of(optimized()), "mul gelu gelu_tanh silu hard_swish");
}

TEST_F(Recognize, NotAnActivationWithAnotherConstant) {
  const Value x = input({40});
  output(mul(x, b.apply(kSigmoid, {b.apply(kMul, x, 1.702)})));
  EXPECT_EQ(work_of(optimized()), "mul sigmoid mul");
}

TEST_F(Recognize, LayerNormAlongChannels) {
  const Value x = input({2, 6, 3, 3});
  const Value centered = b.apply(kSub, {x, mean(x, 1)});
  const Value deviation = b.apply(kSqrt, {b.apply(kAdd, mean(b.apply(kPow, centered, 2), 1), 0.1)});
  output(add(mul(per_channel(x), b.apply(kDiv, {centered, deviation})), per_channel(x)));
  EXPECT_EQ(work_of(optimized()), "norm");
}

TEST_F(Recognize, RmsNormBetweenCasts) {
  const Value x = b.cast(input({3, 16}, DType::kFloat16), DType::kFloat32);
  const Value scale = b.apply(kRsqrt, {b.apply(kAdd, mean(b.apply(kPow, x, 2), 1), 1e-6)});
  output(mul(weight({16}, DType::kFloat16), b.cast(mul(x, scale), DType::kFloat16)));
  EXPECT_EQ(work_of(optimized(2e-3)), "norm");
}

TEST_F(Recognize, PlainAttention) {
  attend([](Value scores) { return scores; });
  EXPECT_EQ(work_of(optimized()), "attention");
}

TEST_F(Recognize, CausalAttention) {
  attend([&](Value scores) {
    return filled(scores, b.apply(kLessEqual, {b.iota(4), b.unsqueeze(b.iota(4), 1)}), -kInfinity);
  });
  const Graph result = optimized();
  EXPECT_EQ(work_of(result), "attention");
  EXPECT_TRUE(only(result, Op::kAttention).get(attr::kCausal));
}

TEST_F(Recognize, AnEmptyRowStaysNan) {
  attend([&](Value scores) { return filled(scores, mask_with_an_empty_row(), -kInfinity); });
  EXPECT_TRUE(work_of(optimized()).ends_with("attention"));
}

TEST_F(Recognize, ARowOfFiniteFillsStaysEven) {
  attend([&](Value scores) { return filled(scores, mask_with_an_empty_row(), -1e4); });
  EXPECT_TRUE(work_of(optimized()).ends_with("attention"));
}

TEST_F(Recognize, ScaleAfterTheMask) {
  attend([&](Value scores) { return b.apply(kMul, add(input({3, 4, 4}), scores), 2); });
  EXPECT_TRUE(work_of(optimized()).ends_with("attention"));
}

TEST_F(Recognize, NotAttentionWithASmallFill) {
  attend([&](Value scores) { return filled(scores, mask_with_an_empty_row(), -1); });
  EXPECT_EQ(work_of(optimized()), "matmul div select softmax matmul");
}

TEST_F(Recognize, DropsAnIdleMaskAndRepeatedHeads) {
  const Size length(Symbol{"n", {1, 64}, 5});
  const Value q = input({1, 4, length, 8});
  const Value groups = b.unsqueeze(input({1, 2, length, 8}), 2);
  const Value heads = b.reshape(b.broadcast(groups, {1, 2, 2, length, 8}), q.shape());
  const Value mask = b.apply(kLessEqual, {b.integer(0), b.iota(length)});
  output(b.attention(q, heads, heads, mask, 0.3, false));
  const Graph result = optimized();
  EXPECT_EQ(work_of(result), "attention");
  EXPECT_EQ(only(result, Op::kAttention).inputs[1].size(1), 2);
}

class HalfPrecision : public PassTest {
 protected:
  HalfPrecision() { options.precision = Precision::kFp16; }
};

TEST_F(HalfPrecision, CastsOnlyAtTheEdges) {
  const Value x = b.apply(kRelu, {linear(input({4, 16}), 16)});
  output(linear(add(x, linear(x, 16)), 8));
  const Graph result = optimized(2e-3);
  EXPECT_EQ(work_of(result), "cast matmul add relu matmul add add matmul add cast");
  EXPECT_EQ(result.outputs[0].value.dtype(), DType::kFloat32);
}

TEST_F(HalfPrecision, KeepsSquaresAndSumsWide) {
  const Value x = b.apply(kMul, linear(input({4, 64}), 64), 200);
  const Value length = b.apply(kSqrt, {b.reduce(mul(x, x), Reduction::kSum, {1})});
  output(b.apply(kDiv, {x, length}));
  EXPECT_EQ(only(optimized(2e-3), Op::kReduce).results[0].dtype, DType::kFloat32);
}

TEST_F(HalfPrecision, KeepsALargeMaskFinite) {
  const Value x = b.reshape(linear(input({4, 8}), 8), {1, 1, 4, 8});
  const Value mask = b.apply(kMul, b.cast(input({4}, DType::kBool), DType::kFloat32), -3e38);
  output(b.attention(x, x, x, mask, 0.1, false));
  graph.outputs.push_back({"scores", b.softmax(add(b.matmul(x, x), mask), 3, false)});
  const Graph result = optimized(1e-2);
  EXPECT_EQ(only(result, Op::kAttention).inputs[3].dtype(), DType::kFloat16);
  EXPECT_EQ(only(result, Op::kSoftmax).inputs[0].dtype(), DType::kFloat32);
}

TEST_F(HalfPrecision, AQueryWithEveryKeyMaskedStaysEven) {
  const Value x = b.reshape(linear(input({2, 8}), 8), {1, 1, 2, 8});
  const float hidden[] = {1, 1, 0, 1};
  const Value mask = b.apply(kMul, input(copy_constant(DType::kFloat32, {2, 2}, hidden)), -3e38);
  output(b.attention(x, x, x, mask, 1, false));
  EXPECT_EQ(only(optimized(2e-3), Op::kAttention).results[0].dtype, DType::kFloat16);
}

TEST_F(HalfPrecision, KeepsIndexArithmeticExact) {
  const Value flow = b.apply(kMul, b.apply(kTanh, {linear(input({1, 8}), 1)}), 0.25);
  const Value positions = b.apply(kAdd, b.cast(b.iota(8, 4001), DType::kFloat32), 0.5);
  output(b.cast(add(flow, positions), DType::kInt64));
  EXPECT_EQ(only(optimized(0), Op::kMatMul).results[0].dtype, DType::kFloat16);
}

TEST_F(HalfPrecision, WidensAHalfGraph) {
  output(b.apply(kSilu, {linear(input({4, 16}, DType::kFloat16), 8)}));
  options.precision = Precision::kFp32;
  const Graph result = optimized(2e-3);
  EXPECT_EQ(work_of(result), "cast matmul add silu cast");
  EXPECT_EQ(only(result, Op::kMatMul).results[0].dtype, DType::kFloat32);
}

}  // namespace
}  // namespace ingot

#include "compiler/error.h"
#include "compiler/evaluate.h"
#include "compiler/passes/rewriter.h"
#include "compiler/pipeline.h"
#include "passes/pass_fixture.h"

namespace ingot {
namespace {

using Simplify = PassTest;
using Fold = PassTest;

TEST_F(Simplify, DropsDeadAndRepeatedWork) {
  const Value x = input({3, 4});
  b.apply(kExp, {x});
  output(add(b.apply(kSin, {x}), b.apply(kSin, {x})));
  EXPECT_EQ(work_of(optimized(0)), "sin add");
}

TEST_F(Simplify, UsesOnlyExactIdentities) {
  const Value x = input({3, 4});
  output(b.apply(kPow, b.apply(kMul, b.apply(kSub, x, 0), 1), 2));
  output(b.apply(kMul, x, 0));
  output(b.apply(kAdd, x, 0));  // turns -0 into 0
  output(b.cast(b.cast(x, DType::kFloat16), DType::kFloat32));
  EXPECT_EQ(work_of(optimized(1e-7)), "mul mul add cast cast");
}

TEST_F(Simplify, CancelsViews) {
  const Value x = input({2, 3, 4});
  const Value y = b.reshape(b.reshape(b.transpose(b.transpose(x, 0, 2), 0, 2), {6, 4}), {2, 3, 4});
  output(b.concat({b.slice(y, 1, 0, 1), b.slice(b.slice(y, 1, 1, 2), 1, 0, 1), b.slice(y, 1, 2, 1)},
                  1));
  EXPECT_EQ(optimized(0).nodes.size(), 1);
}

TEST_F(Simplify, WorksOnlyOnDistinctElements) {
  output(b.apply(kExp, {b.transpose(b.broadcast(input({1, 5}), {100, 5}), 0, 1)}));
  EXPECT_EQ(only(optimized(), Op::kMap).results[0].shape, Shape({5, 1}));
}

TEST_F(Simplify, TurnsCountingIndicesIntoViews) {
  const Size length(Symbol{"n", {1, 6}, 4});
  input({length});
  const Value rows = b.apply(kAdd, b.iota(length), 2);
  output(b.gather(input({8, 5, 3}), {rows, b.unsqueeze(b.iota(2, 1, 2), 1)}, false));
  EXPECT_EQ(work_of(optimized(0)), "");
}

TEST_F(Simplify, SeesThatStoredPositionsCount) {
  const Size length(Symbol{"n", {1, 4}, 3});
  input({length});
  for (const Ints& stored : {Ints{1, 3, 5, 7}, Ints{1, 3, 5, 6}}) {
    const Value positions = b.constant(copy_constant(DType::kInt64, {1, 4}, stored.data()));
    output(b.gather(weight({8, 2}), {b.slice(positions, 1, 0, length)}, false));
  }
  EXPECT_EQ(work_of(optimized(0)), "gather");
}

TEST_F(Simplify, PadsWithinAConvolution) {
  const Value x = b.pad(input({1, 4, 6, 6}), {0, 0, 0, 2}, {0, 0, 1, 0}, 0);
  output(conv(x, 8));
  EXPECT_EQ(work_of(optimized()), "conv");
}

TEST_F(Simplify, KeepsTheRowAxesOfAProduct) {
  output(b.reshape(linear(b.reshape(input({2, 3, 8}), {6, 8}), 5), {2, 3, 5}));
  EXPECT_EQ(only(optimized(), Op::kMatMul).result().rank(), 3);
}

TEST_F(Simplify, StopsAtTheRewriteLimit) {
  const Value x = input({4});
  output(b.apply(kNeg, {b.apply(kNeg, {b.apply(kMul, x, 1)})}));
  options.rewrite_limit = 0;
  EXPECT_EQ(work_of(optimized(0)), "mul neg neg");
  options.rewrite_limit = 1;
  EXPECT_EQ(work_of(optimized(0)), "neg neg");
}

TEST_F(Simplify, DumpsAfterANamedPassOnly) {
  output(b.apply(kExp, {input({4})}));
  options.dump_ir_after = "recognize";
  testing::internal::CaptureStderr();
  optimized();
  EXPECT_TRUE(testing::internal::GetCapturedStderr().starts_with("# forward after recognize\n"));
  options.dump_ir_after = "nothing";
  EXPECT_THROW(optimized(), CompileError);
}

TEST_F(Simplify, RewriterCountsUsesAsTheyChange) {
  const Value x = b.apply(kExp, {input({4})});
  output(add(b.apply(kNeg, {x}), x));
  int uses_at_the_sum = 0;
  const auto drop_negation = [&](Rewriter& rewriter, const Node& node) {
    if (node.inputs.size() == 2) uses_at_the_sum = rewriter.use_count(node.inputs[1]);
    const bool negates = node.op == Op::kMap && node.program.instrs.back().fn == kNeg;
    return negates ? rewriter.full({4}, 1, DType::kFloat32) : Value{};
  };
  EXPECT_EQ(work_of(rewrite(graph, {{"drop negation", drop_negation}})), "exp add");
  EXPECT_EQ(uses_at_the_sum, 1);
}

TEST_F(Fold, StoresAPermutedWeightDensely) {
  output(b.matmul(input({2, 6}), b.transpose(b.apply(kExp, {weight({6, 4})}), 0, 1)));
  EXPECT_EQ(only(optimized(), Op::kMatMul).inputs[1].op(), Op::kConstant);
}

TEST_F(Fold, NeverExpands) {
  const Value outer = mul(weight({2048, 1}), weight({1, 1024}));
  output(add(input({1}), outer));
  output(add(input({1}), b.broadcast(b.apply(kExp, {weight({1, 8})}), {64, 8})));
  for (const NodePtr& node : optimized().nodes) {
    if (node->op != Op::kConstant) continue;
    EXPECT_NE(node->results[0].shape, Shape({64, 8}));
    EXPECT_LE(node->get(attr::kValue)->element_count(), 2048);
  }
}

TEST_F(Fold, KeepsATiedWeightShared) {
  const Value table = weight({1024, 16});
  const Value embedded = b.gather(table, {input({3}, DType::kInt64)}, false);
  output(b.apply(kMul, b.matmul(embedded, table), 0.5));
  options.precision = Precision::kFp16;
  EXPECT_EQ(only(optimized(2e-3), Op::kConstant).results[0].dtype, DType::kFloat16);
}

TEST_F(Fold, IsSharedBetweenMethods) {
  const ConstantPtr shared = random({6, 4});
  Program program;
  for (const int rows : {1, 5}) {
    Graph method;
    Builder builder(method);
    const Value x = builder.input("x", {DType::kFloat32, {rows, 6}});
    method.outputs = {{"y", builder.matmul(x, builder.transpose(builder.constant(shared), 0, 1))}};
    program.methods.push_back({std::to_string(rows), {method}});
  }
  program = optimize(program, options);
  const ConstantPtr folded = only(program.methods[0].variants[0], Op::kConstant).get(attr::kValue);
  EXPECT_NE(folded, shared);
  EXPECT_EQ(folded, only(program.methods[1].variants[0], Op::kConstant).get(attr::kValue));
}

TEST_F(Fold, LeavesFailuresToRunTime) {
  output(b.gather(weight({4, 2}), {b.iota(3, 3)}, false));
  output(b.apply(kDiv, {b.iota(3), b.iota(3)}));
  output(b.apply(kExp, {weight({4})}));
  const Graph result = optimize({{{"forward", {graph}}}}, options).methods[0].variants[0];
  EXPECT_EQ(work_of(result), "gather div");
  EXPECT_THROW(evaluate(result), CompileError);
}

TEST_F(Fold, MovesBatchNormIntoTheWeights) {
  Value x = conv(input({2, 4, 5, 5}), 8);
  x = b.apply(kSub, {add(x, per_channel(x)), per_channel(x)});
  output(add(mul(x, per_channel(x)), per_channel(x)));
  EXPECT_EQ(work_of(optimized()), "conv add");
}

TEST_F(Fold, MovesBatchNormIntoHalfWeights) {
  Value x = conv(input({2, 4, 5, 5}, DType::kFloat16), 8);
  x = b.cast(add(x, per_channel(x)), DType::kFloat32);
  output(b.cast(add(mul(x, per_channel(x)), per_channel(x)), DType::kFloat16));
  EXPECT_EQ(work_of(optimized(2e-3)), "conv add");
}

TEST_F(Fold, LeavesAScaleAlongAnotherAxis) {
  output(mul(conv(input({1, 4, 8, 8}), 8), weight({8})));
  EXPECT_EQ(work_of(optimized()), "conv mul");
}

TEST_F(Fold, MergesSiblingsWithTheSameActivation) {
  const Value x = input({3, 16});
  const Value scaled = b.apply(kMul, linear(x, 8), 0.25);
  const Value unbiased = b.matmul(x, weight({16, 16}));
  for (const Value y : {scaled, unbiased, linear(x, 8), b.apply(kRelu, {linear(x, 8)})}) {
    output(b.softmax(y, 1, false));
  }
  EXPECT_EQ(work_of(optimized()), "matmul add matmul add relu softmax softmax softmax softmax");
}

}  // namespace
}  // namespace ingot

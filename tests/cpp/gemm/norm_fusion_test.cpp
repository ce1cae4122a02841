#include "backends/cuda/compile/gemm/norm_fusion.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "backends/cuda/compile/tactic_check.h"
#include "compiler/evaluate.h"
#include "compiler/ir/builder.h"
#include "compiler/pipeline.h"
#include "gemm/operations.h"

namespace ingot::testing {
namespace {

constexpr int64_t kRows = 70;
constexpr int64_t kWidth = 96;

struct Block {
  const char* name;
  bool centered = true;
  bool norm_feeds_residual = false;  // as in BERT
  double offset = 0;                 // of every value that is normalised
  float spread = 1;
};

std::ostream& operator<<(std::ostream& out, const Block& block) {
  return out << block.name;
}

// layer -> norm -> layer -> GELU -> layer + residual, in float32.
Program program_of(const Block& block) {
  Graph graph;
  Builder b(graph);
  uint32_t seed = 0;
  const auto random = [&](const Ints& shape, float scale) {
    return b.constant(random_constant(DType::kFloat32, shape, scale, ++seed));
  };
  const Value input = b.input("x", {DType::kFloat32, {2, kRows / 2, kWidth}});
  const Value x = b.apply(
      ScalarFn::kAdd, b.matmul(input, random({kWidth, kWidth}, 0.3F * block.spread)), block.offset);
  const Value norm = b.norm(x, random({kWidth}, 2), block.centered ? random({kWidth}, 1) : Value{},
                            1e-12, block.centered);
  const Value hidden =
      b.apply(ScalarFn::kGelu, {b.matmul(norm, random({2 * kWidth, kWidth}, 0.2F))});
  const Value update = b.matmul(hidden, random({kWidth, 2 * kWidth}, 0.2F));
  graph.outputs.push_back(
      {"y", block.norm_feeds_residual ? b.apply(ScalarFn::kAdd, {update, norm}) : update});
  return {{{"forward", {graph}}}};
}

class NormFusionTest : public ::testing::TestWithParam<Block> {
 protected:
  CompileOptions options_{.device = {INGOT_CUDA, 0},
                          .precision = Precision::kFp16,
                          .optimization_level = 1,
                          .cache = false};
};

TEST_P(NormFusionTest, LeavesThreeProducts) {
  const auto backend = cuda::make_backend(options_, "sm_90");
  const Program program = optimize(program_of(GetParam()), options_);
  const std::vector<Step> steps = build_engine(program, *backend, options_).plans[0].steps;
  ASSERT_EQ(steps.size(), 4);  // the first casts the input
  for (size_t i = 1; i < steps.size(); ++i)
    EXPECT_NE(steps[i].label.find("mma"), std::string::npos);
}

TEST_P(NormFusionTest, AgreesWithFloat32) {
  if (!cuda::has_gpu()) GTEST_SKIP() << "needs a GPU";
  const Program program = program_of(GetParam());
  const ConstantPtr input = random_constant(DType::kFloat32, {2, kRows / 2, kWidth}, 1, 99);
  const ConstantPtr expected = evaluate(program.methods[0].variants[0], {input})[0];
  const ConstantPtr actual =
      evaluate(optimize(program, options_).methods[0].variants[0], {input}, options_)[0];
  double largest = 0;
  for (const float value : expected->elements<float>())
    largest = std::max<double>(largest, std::abs(value));
  for (int64_t i = 0; i < expected->element_count(); ++i) {
    ASSERT_NEAR(actual->element(i), expected->element(i), 1e-2 * largest) << "element " << i;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Blocks, NormFusionTest,
    ::testing::Values(Block{"layer_norm"}, Block{.name = "rms_norm", .centered = false},
                      Block{.name = "into_residual", .norm_feeds_residual = true},
                      Block{.name = "large_mean", .norm_feeds_residual = true, .offset = 10},
                      Block{.name = "squares_overflow_half", .spread = 3000},
                      Block{.name = "constant_rows", .offset = 5, .spread = 0}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace ingot::testing

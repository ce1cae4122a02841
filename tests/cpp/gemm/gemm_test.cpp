// The tensor-core kernels. A GPU checks every tactic against the plain kernel; without one, a
// tactic of each kind is compiled.
#include <gtest/gtest.h>

#include <ostream>

#include "backends/cuda/compile/nvrtc.h"
#include "backends/cuda/compile/tactic.h"
#include "backends/cuda/compile/tactic_check.h"
#include "gemm/operations.h"

namespace ingot::testing {
namespace {

constexpr DType kHalf = DType::kFloat16;
const Finish kRelu{.activation = ScalarFn::kRelu};
const Finish kResidualRelu{.residual = true, .activation = ScalarFn::kRelu};

struct Case {
  const char* name;
  const char* feature;  // some tactic's name must contain this
  Operation (*make)();
};

std::ostream& operator<<(std::ostream& out, const Case& test) {
  return out << test.name;
}

Size dynamic(const char* name, int64_t hint) {
  return Size(Symbol{name, {1, 512}, hint});
}

Operation batched_matmul() {
  return {.op = Op::kMatMul,
          .inputs = {temporary(kHalf, {2, 3, 50, 36}, {0, 2, 1, 3}),
                     temporary(kHalf, {2, 1, 77, 36}).broadcast({2, 3, 77, 36})},
          .outputs = {temporary(kHalf, {2, 3, 50, 77})}};
}

Operation conv_into_planes() {
  Operation conv = conv_operation(kHalf, {2, 64, 10, 10, 80}, {.activation = ScalarFn::kSigmoid});
  conv.outputs[0] = temporary(kHalf, {2, 144, 10, 10}).sliced(1, 64, 80);
  return conv;
}

const Case kCases[] = {
    {"deep", "split", [] { return matmul_operation(kHalf, 100, 192, 1400, kResidualRelu); }},
    {"tall", "alternating", [] { return matmul_operation(kHalf, 9001, 256, 136, kResidualRelu); }},
    {"wide", "paired", [] { return matmul_operation(DType::kBFloat16, 1100, 2048, 200); }},
    {"odd", "wgmma", [] { return matmul_operation(kHalf, 37, 45, 19, kResidualRelu); }},
    {"tf32", "wgmma", [] { return matmul_operation(DType::kFloat32, 300, 96, 100, kRelu); }},
    {"batched", "mma", batched_matmul},
    {"planes", "wgmma", conv_into_planes},
    {"patches", "patch",
     [] {
       return conv_operation(kHalf, {9, 16, 54, 45, 32, 3}, kResidualRelu);
     }},
    {"narrow_patches", "patch",
     [] {
       return conv_operation(kHalf, {2, 32, 30, 41, 40, 3, 1, 2});
     }},
    {"deep_patches", "split",
     [] {
       return conv_operation(kHalf, {1, 256, 7, 7, 128, 3}, kRelu);
     }},
    {"strided", "im2col",
     [] {
       return conv_operation(kHalf, {3, 72, 29, 22, 96, 3, 2}, kRelu);
     }},
    {"few_channels", "im2col",
     [] {
       return conv_operation(kHalf, {2, 16, 20, 20, 24, 1, 2});
     }},
    {"stem", "patch",
     [] {
       return conv_operation(kHalf, {2, 3, 61, 70, 64, 7, 2}, kRelu);
     }},
    {"embedding", "wgmma",
     [] {
       return conv_operation(kHalf, {2, 3, 64, 48, 96, 16, 16, 1, 0});
     }},
    {"codes_deep", "split",
     [] { return matmul_operation(DType::kInt8, 100, 192, 2800, kResidualRelu); }},
    {"codes_tall", "alternating",
     [] { return matmul_operation(DType::kUInt8, 19001, 256, 144, kResidualRelu); }},
    {"codes_to_halves", "paired",
     [] {
       return matmul_operation(DType::kInt8, 1100, 2048, 400,
                               {.residual = true, .gives_halves = true});
     }},
    {"codes_odd", "wgmma",
     [] { return matmul_operation(DType::kUInt8, 37, 45, 19, kResidualRelu); }},
    {"codes_patches", "patch",
     [] {
       return conv_operation(DType::kUInt8, {9, 64, 30, 45, 64, 3}, kResidualRelu);
     }},
    {"codes_strided", "im2col",
     [] {
       return conv_operation(DType::kInt8, {3, 80, 29, 22, 96, 3, 2}, kRelu);
     }},
    {"dynamic", "wgmma",
     [] {
       return conv_operation(kHalf,
                             {dynamic("n", 3), 64, dynamic("h", 19), dynamic("w", 26), 64, 3});
     }},
};

class GemmTest : public ::testing::TestWithParam<Case> {
 protected:
  CompileOptions options_{.device = {INGOT_CUDA, 0}, .precision = Precision::kTf32};
};

TEST_P(GemmTest, CompilesForHopperAndAmpere) {
  const cuda::Target ampere{.architecture = 86, .shared_bytes = 99 * 1024, .has_wgmma = false};
  for (const cuda::Target& target : {cuda::Target{}, ampere}) {
    std::vector<cuda::Tactic> tactics;
    cuda::add_gemm_tactics(GetParam().make(), {target, &options_}, tactics);
    const auto found =
        std::find_if(tactics.begin(), tactics.end(), [&](const cuda::Tactic& tactic) {
          return !target.has_wgmma || tactic.name.find(GetParam().feature) != std::string::npos;
        });
    ASSERT_NE(found, tactics.end());
    for (const cuda::Action& action : found->actions) {
      if (const auto* launch = std::get_if<cuda::Launch>(&action)) {
        EXPECT_LE(launch->shared_bytes, target.shared_bytes);
        EXPECT_FALSE(cuda::compile_cubin(launch->source, target.architecture).empty());
      }
    }
  }
}

TEST_P(GemmTest, EveryTacticAgreesWithThePlainKernel) {
  if (!cuda::has_gpu()) GTEST_SKIP() << "needs a GPU";
  const Operation operation = GetParam().make();
  const auto reports = cuda::check_tactics({&operation, 1}, options_, "mma");
  ASSERT_FALSE(reports[0].empty());
  for (const cuda::TacticReport& report : reports[0]) EXPECT_EQ(report.failure, "") << report.name;
}

bool is_offered(const Operation& operation, const char* feature) {
  const CompileOptions options{.device = {INGOT_CUDA, 0}};
  std::vector<cuda::Tactic> tactics;
  cuda::add_gemm_tactics(operation, {cuda::Target{}, &options}, tactics);
  return std::any_of(tactics.begin(), tactics.end(), [&](const cuda::Tactic& tactic) {
    return tactic.name.find(feature) != std::string::npos;
  });
}

TEST(CopyEngineTest, GathersStridedWindowsOfAnySize) {
  Size side = dynamic("side", 224);
  for (int layer = 0; layer < 6; ++layer) {
    const Operation conv = conv_operation(kHalf, {1, 64, side, side, 64, layer % 2 * 2 + 1, 2});
    EXPECT_TRUE(is_offered(conv, "im2col")) << side.to_string();
    side = conv.outputs[0].size(2);
  }
}

TEST(CopyEngineTest, IsNotGivenPaddingThatItCannotDescribe) {
  Operation to_fixed_length = conv_operation(kHalf, {1, 64, 1, 512, 64, 3, 2});
  to_fixed_length.inputs[0] = to_fixed_length.inputs[0].sliced(3, 0, dynamic("length", 512));
  const Size from_zero(Symbol{"height", {0, 64}, 32});
  const Operation of_nothing = conv_operation(kHalf, {1, 64, from_zero, 32, 64, 3, 1, 1, 2});
  for (const Operation& conv : {to_fixed_length, of_nothing}) {
    EXPECT_FALSE(is_offered(conv, "wgmma"));
    EXPECT_TRUE(is_offered(conv, "mma"));
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, GemmTest, ::testing::ValuesIn(kCases),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace ingot::testing

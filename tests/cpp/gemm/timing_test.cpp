// Prints each tactic's time and estimate on common layers, for fitting the cost model. It runs only
// when asked for, with --gtest_also_run_disabled_tests --gtest_filter='*Timing*'.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "backends/cuda/compile/tactic_check.h"
#include "gemm/operations.h"

namespace ingot::testing {
namespace {

void print_times(const std::vector<Operation>& operations) {
  if (!cuda::has_gpu()) GTEST_SKIP() << "needs a GPU";
  auto reports = cuda::check_tactics(operations, {.device = {INGOT_CUDA, 0}}, "wgmma");
  for (size_t i = 0; i < operations.size(); ++i) {
    std::ranges::sort(reports[i], {}, &cuda::TacticReport::seconds);
    fmt::print("{} by {}, microseconds (estimated):\n", operations[i].inputs[0].to_string(),
               to_string(operations[i].inputs[1].shape));
    for (const cuda::TacticReport& report : reports[i]) {
      EXPECT_EQ(report.failure, "") << report.name;
      fmt::print("  {:.1f} ({:.1f}) {}\n", report.seconds * 1e6, report.estimated_seconds * 1e6,
                 report.name);
    }
  }
}

class Timing : public ::testing::TestWithParam<DType> {};

TEST_P(Timing, DISABLED_Bottlenecks) {
  const DType dtype = GetParam();
  const Finish relu{.activation = ScalarFn::kRelu};
  std::vector<Operation> layers;
  for (int64_t side = 56, width = 64; side >= 7; side /= 2, width *= 2) {
    layers.push_back(conv_operation(dtype, {32, 4 * width, side, side, width}, relu));
    layers.push_back(conv_operation(dtype, {32, width, side, side, width, 3}, relu));
    layers.push_back(conv_operation(dtype, {32, width, side, side, 4 * width},
                                    {.residual = true, .activation = ScalarFn::kRelu}));
  }
  print_times(layers);
}

TEST_P(Timing, DISABLED_Transformer) {
  const DType dtype = GetParam();
  const Finish residual{.residual = true, .gives_halves = true};
  print_times({matmul_operation(dtype, 4096, 2304, 768, {.gives_halves = true}),
               matmul_operation(dtype, 4096, 768, 768, residual),
               matmul_operation(dtype, 4096, 3072, 768, {.activation = ScalarFn::kGelu}),
               matmul_operation(dtype, 4096, 768, 3072, residual)});
}

INSTANTIATE_TEST_SUITE_P(Layers, Timing, ::testing::Values(DType::kFloat16, DType::kUInt8),
                         [](const auto& info) { return name_of(info.param); });

}  // namespace
}  // namespace ingot::testing

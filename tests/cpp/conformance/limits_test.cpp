// What a comparison with the CPU cannot show: errors, and tensors too large to compare.
#include <gmock/gmock.h>

#include "backends/cuda/compile/tactic_check.h"
#include "compiler/error.h"
#include "compiler/evaluate.h"
#include "conformance/case.h"
#include "conformance/operations.h"

namespace ingot::conformance {
namespace {

using enum DType;

class GpuLimits : public testing::Test {
 protected:
  void SetUp() override {
    if (!cuda::has_gpu()) GTEST_SKIP() << "no GPU";
  }

  std::vector<ConstantPtr> run() { return evaluate(graph_, s_.make_inputs({}), gpu_options()); }

  Graph graph_;
  Sketch s_{graph_};
};

TEST_F(GpuLimits, GatherReportsABadIndex) {
  s_.output(s_.gather(s_.random(kFloat32, {5, 8}), {s_.indices({40}, 0, 7)}, false));
  EXPECT_THAT([&] { run(); }, testing::ThrowsMessage<CompileError>(testing::HasSubstr("index")));
}

TEST_F(GpuLimits, ScatterReportsABadIndex) {
  s_.output(s_.scatter(s_.random(kInt32, {5}), s_.random(kInt32, {40}), {s_.indices({40}, -3, 5)},
                       Reduction::kSum, false));
  EXPECT_THAT([&] { run(); }, testing::ThrowsMessage<CompileError>(testing::HasSubstr("index")));
}

TEST_F(GpuLimits, IntegerDivisionReportsZero) {
  s_.output(s_.apply(ScalarFn::kFloorDiv, {s_.random(kInt32, {99}), s_.random(kInt32, {99})}));
  EXPECT_THAT([&] { run(); }, testing::ThrowsMessage<CompileError>(testing::HasSubstr("zero")));
}

TEST_F(GpuLimits, ReachesPastTwoToThe32Elements) {
  constexpr int64_t kSide = 65544;
  const Filler own_position = [](int64_t position, double) {
    return static_cast<double>(position % 100);
  };
  const Value table = s_.apply(ScalarFn::kAdd, {s_.random(kUInt8, {kSide, 1}, own_position),
                                                s_.random(kUInt8, {kSide}, own_position)});
  s_.output(s_.reduce(table, Reduction::kMax, {1}));
  const ConstantPtr peaks = run().at(0);
  for (int64_t row = 0; row < kSide; ++row) ASSERT_EQ(peaks->element(row), row % 100 + 99) << row;
}

}  // namespace
}  // namespace ingot::conformance

// Choosing among tactics.
#include <gmock/gmock.h>

#include <cmath>

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/compile/steps.h"
#include "backends/cuda/compile/tuner/candidates.h"
#include "backends/cuda/compile/tuner/contest.h"
#include "backends/cuda/compile/tuner/trial.h"
#include "backends/cuda/compile/tuner/tuner.h"
#include "compiler/error.h"
#include "cuda_host/gpu_model.h"
#include "cuda_host/operations.h"

namespace ingot::cuda {
namespace {

using namespace ingot::testing;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr DType kFloat = DType::kFloat32;

std::vector<std::string> shortlisted(const CompileOptions& options, bool can_time = true) {
  const Operation operation = matmul(kFloat, 4, 4, 4);
  const Action with_scratch = Operation::copy(operation.inputs[0], temporary(kFloat, {4, 4}));
  std::vector<std::string> names;
  for (const Tactic& tactic : shortlist({{"slow", {}, 9},
                                         {"untried library", {Step{}}, INFINITY},
                                         {"fast", {with_scratch}, 1},
                                         {"middling", {}, 2}},
                                        operation, options, can_time)) {
    names.push_back(tactic.name);
  }
  return names;
}

TEST(Shortlist, KeepsTheBestEstimatesAndTheLibraries) {
  EXPECT_THAT(shortlisted({.optimization_level = 1}),
              ElementsAre("fast", "middling", "untried library"));
  EXPECT_THAT(shortlisted({}, /*can_time=*/false), ElementsAre("fast"));
}

TEST(Shortlist, SpendsMoreOnProblemsThatTakeLonger) {
  const auto count_at = [](double share, double spacing, int level = 3) {
    std::vector<Tactic> tactics(20);
    for (int i = 0; i < 20; ++i) tactics[i].estimated_seconds = 1 + i * spacing;
    return shortlist(tactics, matmul(kFloat, 4, 4, 4), {.optimization_level = level}, true, share)
        .size();
  };
  EXPECT_EQ(count_at(kUsualShare, 0.01), 6);
  EXPECT_EQ(count_at(0.001, 0.01), 3);
  EXPECT_EQ(count_at(0.5, 0.01), 9);
  EXPECT_EQ(count_at(0.5, 1), 3);
  EXPECT_EQ(count_at(0.001, 1, 5), 20);
}

TEST(Shortlist, HonoursTheWorkspaceSize) {
  EXPECT_THAT(shortlisted({.workspace_size = 64}, false), ElementsAre("fast"));
  EXPECT_THAT(shortlisted({.workspace_size = 63}, false), ElementsAre("middling"));
}

TEST(Shortlist, CanBeForced) {
  {
    const ScopedVariable forced("INGOT_CUDA_TACTIC", "slo");
    EXPECT_THAT(shortlisted({}), ElementsAre("slow"));
  }
  const ScopedVariable forced("INGOT_CUDA_TACTIC", "no such tactic");
  EXPECT_THAT(shortlisted({}), ElementsAre("fast", "middling", "slow", "untried library"));
}

TEST(ProblemKey, SeesAllThatCouldChangeTheChoice) {
  const auto with_rows = [](int64_t hint) {
    return matmul(kFloat, Size(Symbol{"rows", {1, 64}, hint}), 8, 8, "r");
  };
  EXPECT_EQ(problem_key(with_rows(4)), problem_key(with_rows(4)));
  EXPECT_NE(problem_key(with_rows(4)), problem_key(with_rows(32)));
  Operation in_place = with_rows(4);
  in_place.outputs[0] = in_place.inputs[2];
  EXPECT_NE(problem_key(in_place), problem_key(with_rows(4)));
}

std::vector<std::string> other_sizes_of(const Operation& operation) {
  std::vector<std::string> texts;
  for (const TrialSizes& sizes : other_sizes(operation)) texts.push_back(sizes.to_string());
  return texts;
}

TEST(OtherSizes, AreOddAndWithinTheRange) {
  const auto with_rows = [](Range range) {
    return matmul(kFloat, Size(Symbol{"rows", range, 30}), 8, 8);
  };
  EXPECT_THAT(other_sizes_of(with_rows({1, 99})), ElementsAre("rows=21", "rows=51"));
  EXPECT_THAT(other_sizes_of(with_rows({30, 40})), ElementsAre("rows=40"));
  EXPECT_THAT(other_sizes_of(matmul(kFloat, 30, 8, 8)), ElementsAre());
}

TEST(OtherSizes, KeepSizesThatMayHaveToAgree) {
  const Size length(Symbol{"length", {1, 99}, 30});
  const Operation copy = Operation::copy(temporary(kFloat, {length}), temporary(kFloat, {30}));
  EXPECT_THAT(other_sizes_of(copy), ElementsAre());
}

// Doubles about 1000 floats, in the given way.
class Trials : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_GPU(); }

  TacticReport report_on(const char* statement, const Size& rows = 10) {
    const Operation operation =
        Operation::copy(temporary(kFloat, {rows, 100}), temporary(kFloat, {rows, 100}));
    const BuildTarget target = resolve_target("", options_);
    KernelCompiler compiler(target.architecture, options_);
    const auto steps = [&](const char* text) {
      KernelSource source;
      const std::string x = source.reads(operation.inputs[0]);
      const std::string y = source.writes(operation.outputs[0]);
      const Launch launch = source.finish(
          "",
          fmt::format(
              "wait_for_inputs(); auto x = {}; auto y = {}; int n = {}, i = threadIdx.x; {}", x, y,
              source.size(rows * 100), text),
          1024);
      return std::vector{launch_step(launch, compiler.cubin(launch.source))};
    };
    const ContextScope scope(target.device.value());
    Bench bench(target.device.value(), compiler);
    const std::vector<Step> reference = steps("if (i < n) y[i] = 2 * x[i];");
    std::vector<Entrant> entrants(1);
    entrants[0].make_steps = [&] { return steps(statement); };
    Contest{operation, reference, options_}.run(bench, entrants);
    return entrants[0].report;
  }

  const CompileOptions options_ = gpu_options();
};

TEST_F(Trials, TimeARightKernel) {
  const TacticReport report = report_on("if (i < 1000) y[i] = x[i] + x[i];");
  EXPECT_EQ(report.failure, "");
  EXPECT_EQ(report.error, 0);
  EXPECT_GT(report.seconds, 0);
}

TEST_F(Trials, CatchOneWrongElement) {
  EXPECT_THAT(report_on("if (i < 1000) y[i] = 2 * x[i] + (i == 307) * 0.1f;").failure,
              HasSubstr("[3, 7]"));
}

TEST_F(Trials, CatchAnUnwrittenElement) {
  EXPECT_THAT(report_on("if (i < 999) y[i] = 2 * x[i];").failure, HasSubstr("nan"));
}

TEST_F(Trials, CatchAWritePastTheEnd) {
  EXPECT_THAT(report_on("if (i < 1001) y[i] = i < 1000 ? 2 * x[i] : 0;").failure,
              HasSubstr("outside the tensor"));
}

TEST_F(Trials, CatchAKernelThatIsRightOnlyAtTheOptimum) {
  const Size rows(Symbol{"rows", {1, 10}, 10});
  EXPECT_EQ(report_on("if (i < n) y[i] = x[i] + x[i];", rows).failure, "");
  EXPECT_THAT(report_on("if (i < n / 200 * 200) y[i] = 2 * x[i];", rows).failure,
              HasSubstr("where rows=7"));
}

// How many candidates a build of `operations` tries.
size_t trials_for(const std::vector<Operation>& operations, CompileOptions options) {
  size_t count = 0;
  options.progress = [&](std::string_view stage, size_t, size_t) { count += stage == "tuning"; };
  make_backend(options, "")->select(operations);
  return count;
}

TEST(Tuner, TimesEachProblemOnceAndRemembersIt) {
  SKIP_WITHOUT_GPU();
  std::string folder = ::testing::TempDir() + "ingot_timings_XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  CompileOptions options = {
      .device = {INGOT_CUDA, 0}, .optimization_level = 1, .driver_only = true, .cache = false};
  const auto layer = [] { return matmul(DType::kFloat16, 64, 128, 256, "bu"); };
  const size_t once = trials_for({layer()}, options);
  EXPECT_GT(once, 1);
  options.cache = true;
  options.cache_folder = folder;
  EXPECT_EQ(trials_for({layer(), layer(), layer()}, options), once);
  EXPECT_EQ(trials_for({layer()}, options), 0);
}

}  // namespace
}  // namespace ingot::cuda

// Building for a GPU, which needs none.
#include <gmock/gmock.h>

#include "backends/cuda/compile/nvrtc.h"
#include "backends/cuda/compile/steps.h"
#include "backends/cuda/compile/target.h"
#include "backends/cuda/compile/tuner/bench.h"
#include "compiler/error.h"
#include "cuda_host/gpu_model.h"
#include "cuda_host/operations.h"

namespace ingot::cuda {
namespace {

using namespace ingot::testing;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

template <typename Function>
std::string error_from(Function function) {
  try {
    function();
  } catch (const CompileError& error) {
    return error.what();
  }
  return "";
}

TEST(Nvrtc, CompilesTheTunersKernelForTheOldestGpu) {
  EXPECT_THAT(compile_cubin(Bench::kSource, 75), StartsWith("\177ELF"));
}

TEST(Nvrtc, AnErrorHoldsTheLog) {
  EXPECT_THAT(error_from([] { compile_cubin("__global__ void f() { no_such_name; }", 90); }),
              AllOf(HasSubstr("no_such_name"), HasSubstr("sm_90")));
}

TEST(Targets, AnUnknownOneListsTheKnown) {
  EXPECT_THAT(error_from([] { resolve_target("sm_61", gpu_options()); }),
              AllOf(HasSubstr("'sm_61'"), HasSubstr("sm_75, sm_80")));
}

TEST(Targets, AMissingGpuIsNamed) {
  EXPECT_THAT(
      error_from([] {
        resolve_target("", {.device = {INGOT_CUDA, 99}});
      }),
      AllOf(HasSubstr(has_gpu() ? "cuda:99" : "no NVIDIA GPU"), HasSubstr("name a target")));
}

TEST(Targets, CanBeLimitedToAnOlderCard) {
  const ScopedVariable limit("INGOT_CUDA_LIMIT", "sm_86");
  const BuildTarget target = resolve_target("sm_90", gpu_options());
  EXPECT_EQ(target.architecture, 90);
  EXPECT_EQ(target.features.architecture, 86);
  EXPECT_EQ(target.features.shared_bytes, 99 * 1024);
  EXPECT_FALSE(target.features.has_wgmma);
}

Status parse(const Step& step, const Ints& settings) {
  const std::vector<uint32_t> ids(kMaxArguments);
  const auto first = [&](size_t count) { return std::span(ids).first(count); };
  Kernel kernel = {"test", settings, first(step.inputs.size()), first(step.outputs.size()),
                   first(step.attributes.get(kSizesKey).size())};
  return kernel.parse(step.kernel.c_str());
}

TEST(Steps, TheRunHalfRefusesDamagedSettings) {
  const TensorRef image = temporary(DType::kFloat16, {1, 8, 8, 64});
  const Launch launch = {
      .arguments = {TensorMap{image, false, {128, 64}, {}, 128, {-1, -1}, {-1, -1}}, Size(5),
                    ErrorWord{}, Writes{image}}};
  const Step step = launch_step(launch, nullptr);
  Ints settings = step.attributes.get(kSettingsKey);
  EXPECT_OK(parse(step, settings));
  settings.back() = 1;  // an output that the step does not have
  EXPECT_THAT(message_of(parse(step, settings)), HasSubstr("do not suit"));
  settings.pop_back();
  EXPECT_THAT(message_of(parse(step, settings)), HasSubstr("do not suit"));
}

TEST(Backend, SelectsForANamedTargetByEstimate) {
  const CompileOptions options = gpu_options();
  const std::unique_ptr<Backend> backend = make_backend(options, "sm_86");
  EXPECT_EQ(backend->new_engine().target, "sm_86");
  const Operation layers[] = {matmul(DType::kFloat16, 64, 64, 64, "bu"),
                              matmul(DType::kFloat16, 64, 64, 64, "bu")};
  const std::vector<std::vector<Step>> steps = backend->select(layers);
  ASSERT_EQ(steps.size(), 2);
  for (int i = 0; i < 2; ++i) {
    const Step& step = steps[i].back();
    EXPECT_OK(parse(step, step.attributes.get(kSettingsKey)));
    EXPECT_EQ(step.outputs.back().buffer, layers[i].outputs[0].buffer);
    EXPECT_EQ(step.attributes.get(kCodeKey), steps[0].back().attributes.get(kCodeKey));
  }
}

TEST(Backend, StopsWhenTheBuildIsCancelled) {
  CompileOptions options = gpu_options();
  options.progress = [](std::string_view stage, size_t, size_t) {
    if (stage == "compiling kernels") raise(INGOT_CANCELLED, "cancelled");
  };
  const Operation layer = matmul(DType::kFloat32, 8, 8, 8);
  EXPECT_EQ(error_from([&] { make_backend(options, "sm_86")->select({&layer, 1}); }), "cancelled");
}

}  // namespace
}  // namespace ingot::cuda

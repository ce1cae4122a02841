// The cuBLASLt and cuDNN tactics.
#include <gmock/gmock.h>

#include <cmath>

#include "backends/cuda/compile/library/epilogue_split.h"
#include "backends/cuda/compile/tactic.h"
#include "backends/cuda/run/library/plan.h"
#include "compiler/evaluate.h"
#include "cuda_host/gpu_model.h"
#include "cuda_host/operations.h"

namespace ingot::testing {
namespace {

constexpr DType kFloat = DType::kFloat32;
constexpr DType kHalf = DType::kFloat16;
constexpr DType kBrain = DType::kBFloat16;

// What the library takes on, in the letters of operations.h; then the rest.
std::string split_of(std::string_view epilogue, bool fuses = true) {
  const cuda::EpilogueSplit split =
      cuda::split_epilogue(matmul(kFloat, 4, 8, 2, epilogue), 1, fuses);
  std::string text = std::string(split.bias ? "b" : "") + (split.residual ? "r" : "") +
                     (split.has_relu ? "u" : "") + " |";
  for (const ScalarInstr& instr : split.rest.instrs)
    text += ' ' + std::string(info_of(instr.fn).name);
  EXPECT_EQ(split.rest_inputs.size(), std::max(split.rest.input_count() - 1, 0));
  return text;
}

TEST(EpilogueSplit, GivesTheLibraryAllThatItCanFuse) {
  EXPECT_EQ(split_of(""), " |");
  EXPECT_EQ(split_of("bru"), "bru |");
  EXPECT_EQ(split_of("rb"), "br |");
  EXPECT_EQ(split_of("bg"), "b | input gelu");
  EXPECT_EQ(split_of("bur"), "bu | input input add");
  EXPECT_EQ(split_of("rr"), "r | input input add");
  EXPECT_EQ(split_of("bu", /*fuses=*/false), " | input input add relu");
}

TEST(EpilogueSplit, FusesNothingIfTheRestNeedsTheBareResult) {
  EXPECT_EQ(split_of("bo"), " | input input add mul");
}

TEST(LibraryTactics, NeverTouchAPlansInputsOrOutputs) {
  if (cuda::cublas_version() == 0) GTEST_SKIP() << "there is no cuBLASLt";
  Operation operation = matmul(kHalf, 32, 16, 8, "b");
  operation.inputs[0].buffer = std::make_shared<Buffer>(Buffer{Storage::kInput, 512});
  operation.outputs[0].buffer = std::make_shared<Buffer>(Buffer{Storage::kOutput, 1024});
  const CompileOptions options;
  std::vector<cuda::Tactic> tactics;
  cuda::add_library_tactics(operation, {{}, &options}, tactics);
  ASSERT_FALSE(tactics.empty());
  ASSERT_EQ(tactics[0].actions.size(), 3);
  const Step& step = std::get<Step>(tactics[0].actions[1]);
  EXPECT_EQ(step.inputs[0].buffer->storage, Storage::kArena);
  EXPECT_EQ(step.outputs[0].buffer->storage, Storage::kArena);
}

void expect_all_work(const std::vector<Operation>& operations, const char* library,
                     double tolerance, Precision precision = Precision::kAsWritten) {
  const CompileOptions options = {
      .device = {INGOT_CUDA, 0}, .precision = precision, .cache = false};
  const auto reports = cuda::check_tactics(operations, options, library);
  for (size_t i = 0; i < operations.size(); ++i) {
    SCOPED_TRACE(operations[i].to_string());
    EXPECT_FALSE(reports[i].empty());
    for (const cuda::TacticReport& report : reports[i]) {
      EXPECT_EQ(report.failure, "") << report.name;
      EXPECT_LT(report.error, tolerance) << report.name;
    }
  }
}

std::vector<Operation> matmuls(DType dtype) {
  return {matmul(dtype, 128, 768, 768, "b"),    matmul(dtype, 1, 1000, 2048, "bu"),
          matmul(dtype, 197, 256, 3072, "bru"), matmul(dtype, 33, 7, 13, "bg"),
          matmul(dtype, 64, 1, 64, "r"),        matmul(dtype, 5, 9, 1, "bo"),
          batched_matmul(dtype, 40, 24, 64)};
}

std::vector<Operation> convs(DType dtype) {
  return {conv(dtype, {{1, 64, 56, 56}, 64, 3}, "bu"),
          conv(dtype, {{2, 64, 28, 28}, 256}, "bru"),
          conv(dtype, {{2, 128, 15, 17}, 128, 3, 2}, "b"),
          conv(dtype, {{1, 3, 64, 64}, 64, 7, 2}, "bu"),
          conv(dtype, {{1, 32, 1, 1}, 16}, "bg"),
          conv(dtype, {{2, 32, 9, 9}, 32, 3, 1, 32}, "bu"),
          conv(dtype, {{2, 16, 12, 12}, 24, 3, 1, 2, 2}),
          conv(dtype, {{1, 8, 10, 10}, 8, 2}, "r"),
          conv(dtype, {{1, 8, 5, 6, 7}, 16, 3}, "bu")};
}

class Libraries : public ::testing::Test {
  void SetUp() override {
    SKIP_WITHOUT_GPU();
    if (cuda::cudnn_version() == 0) GTEST_SKIP() << "there is no cuDNN or no cuBLASLt";
  }
};

// TF32 would give errors near 1e-3.
TEST_F(Libraries, MultiplyInFullFloat32) {
  expect_all_work(matmuls(kFloat), "cublaslt", 5e-5);
}

TEST_F(Libraries, MultiplyInLessPrecision) {
  expect_all_work(matmuls(kHalf), "cublaslt", 5e-3);
  expect_all_work({matmul(kBrain, 128, 256, 512, "bru")}, "cublaslt", 4e-2);
  expect_all_work({matmul(kFloat, 128, 256, 512, "bru")}, "cublaslt", 5e-3, Precision::kTf32);
}

TEST_F(Libraries, ConvolveInFullFloat32) {
  expect_all_work(convs(kFloat), "cudnn", 1e-4);
}

TEST_F(Libraries, ConvolveByMultiplyingPatches) {
  std::vector<Operation> operations = convs(kFloat);
  std::erase_if(operations, [](const Operation& conv) { return conv.get(attr::kGroups) != 1; });
  operations.push_back(conv(kFloat, {{2, 64, 15, 15}, 32, 1, 2}, "b"));
  expect_all_work(operations, "cublaslt", 1e-4);
}

TEST_F(Libraries, ConvolveInLessPrecision) {
  expect_all_work(convs(kHalf), "cudnn", 5e-3);
  expect_all_work({convs(kBrain)[1]}, "cudnn", 4e-2);
  expect_all_work({convs(kFloat)[0]}, "cudnn", 5e-3, Precision::kTf32);
}

TEST_F(Libraries, PassNanThroughRelu) {
  for (const DType dtype : {kFloat, kHalf}) {
    Graph graph;
    Builder b(graph);
    const Value x = b.input("x", {dtype, {1, 64, 64, 64}});
    const auto finish = [&](Value sums, const Ints& bias_shape) {
      const Value bias = b.constant(random_constant(dtype, bias_shape, 1));
      graph.outputs.push_back({"y" + std::to_string(graph.outputs.size()),
                               b.apply(ScalarFn::kRelu, {b.apply(ScalarFn::kAdd, {sums, bias})})});
    };
    finish(b.matmul(x, b.constant(random_constant(dtype, {64, 64}, 2))), {64});
    finish(b.conv(x, b.constant(random_constant(dtype, {64, 3, 3, 64}, 3)),
                  {{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1),
           {64, 1, 1});
    const ConstantPtr values = random_constant(dtype, {1, 64, 64, 64}, 4);
    std::memset(values->storage.get(), 0xff, size_of(dtype));

    for (const int output : {0, 1}) {
      const char* tactic = output == 0 ? "cublaslt" : "cudnn_fused_0";
      const ScopedVariable forced("INGOT_CUDA_TACTIC", tactic);
      const CompileOptions options = {
          .device = {INGOT_CUDA, 0}, .optimization_level = 1, .cache = false};
      EXPECT_TRUE(std::isnan(evaluate(graph, {values}, options)[output]->element(0)))
          << tactic << ' ' << name_of(dtype);
    }
  }
}

TEST_F(Libraries, Attend) {
  expect_all_work({attention(kHalf, {2, 12, 197, 64}, 12, 197, false),
                   attention(kHalf, {1, 8, 100, 128}, 2, 300, true)},
                  "cudnn", 1e-2);
}

}  // namespace
}  // namespace ingot::testing

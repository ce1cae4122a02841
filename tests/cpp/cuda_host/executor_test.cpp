// The run half, on a GPU. The CPU back end gives the expected results.
#include <gmock/gmock.h>

#include "compiler/evaluate.h"
#include "cuda_host/gpu_model.h"

namespace ingot::testing {
namespace {

using cuda::driver;
using ::testing::HasSubstr;

constexpr DType kFloat = DType::kFloat32;
constexpr int64_t kWidth = 256;
constexpr double kTolerance = 1e-4;

Value input(Builder& builder, DType dtype, Shape shape) {
  std::vector<GraphInput>& inputs = builder.graph().inputs;
  return builder.input("x" + std::to_string(inputs.size()), {dtype, std::move(shape)});
}

// Blocks of a slow branch and two quick ones, so that a missing dependency shows.
Graph branching_graph(const Size& rows, DType dtype = kFloat) {
  Graph graph;
  Builder b(graph);
  const Value first = input(b, dtype, {rows, kWidth});
  Value x = first;
  for (unsigned block = 0; block < 3; ++block) {
    const auto weights = [&](unsigned seed) {
      return b.constant(random_constant(dtype, {kWidth, kWidth}, 2 * block + seed, 0.1));
    };
    const Value slow = b.matmul(b.apply(ScalarFn::kRelu, {b.matmul(x, weights(0))}), weights(1));
    const Value quick = b.softmax(x, -1, false);
    const Value peaks = b.scan(x, Reduction::kMax, -1);
    x = b.norm(b.apply(ScalarFn::kAdd, {b.apply(ScalarFn::kAdd, {slow, quick}), peaks}), {}, {},
               1e-5, true);
  }
  graph.outputs.push_back({"y", b.apply(ScalarFn::kAdd, {b.softmax(x, -1, true), first})});
  return graph;
}

Graph lookup_graph() {
  Graph graph;
  Builder b(graph);
  const Value table = b.constant(random_constant(kFloat, {10, kWidth}, 1));
  const Value rows = b.gather(table, {input(b, DType::kInt64, {4})}, false);
  graph.outputs.push_back({"y", b.scan(b.softmax(rows, -1, false), Reduction::kSum, -1)});
  return graph;
}

// Adds its input to a state, and returns the new total.
Graph counting_graph(int64_t count) {
  Graph graph;
  Builder b(graph);
  const Value state = b.state("total", allocate_constant(DType::kInt64, {count}));
  const Value total = b.apply(ScalarFn::kAdd, {state, input(b, DType::kInt64, {count})});
  graph.state_updates["total"] = total;
  graph.outputs.push_back({"y", b.reduce(b.scan(total, Reduction::kMax, 0), Reduction::kMax, {0})});
  return graph;
}

ConstantPtr integers(const Ints& values) {
  return copy_constant(DType::kInt64, {static_cast<int64_t>(values.size())}, values.data());
}

// Queues every call before it looks at any result, each with its own tensors.
void expect_calls_agree(GpuModel& model, const Graph& graph, const Ints& row_counts,
                        double tolerance = kTolerance) {
  std::vector<ConstantPtr> expected;
  std::vector<ingot_tensor> inputs;
  std::vector<ingot_tensor> outputs;
  for (const int64_t rows : row_counts) {
    const ConstantPtr x =
        random_constant(graph.inputs[0].value.dtype(), {rows, kWidth}, inputs.size());
    expected.push_back(evaluate(graph, {x})[0]);
    inputs.push_back(model.send(x));
    outputs.push_back(model.blank_like(expected.back()));
  }
  for (size_t call = 0; call < inputs.size(); ++call) {
    ASSERT_OK(model.run({inputs[call]}, outputs[call]));
  }
  for (size_t call = 0; call < inputs.size(); ++call) {
    EXPECT_LT(error_between(*model.fetch(outputs[call]), *expected[call]), tolerance)
        << "call " << call;
  }
}

class Executor : public ::testing::Test {
  void SetUp() override { SKIP_WITHOUT_GPU(); }
};

TEST_F(Executor, ReplaysWithNewAddresses) {
  const Graph graph = branching_graph(200);
  GpuModel model(graph);
  expect_calls_agree(model, graph, Ints(8, 200));
}

TEST_F(Executor, GivesTheSameResultsWithEachSwitchOff) {
  const Graph graph = branching_graph(64);
  for (const char* name :
       {"INGOT_CUDA_GRAPHS", "INGOT_CUDA_DEPENDENT_LAUNCH", "INGOT_CUDA_BRANCHES"}) {
    SCOPED_TRACE(name);
    const ScopedVariable off(name, "0");
    GpuModel model(graph);
    expect_calls_agree(model, graph, Ints(3, 64));
  }
}

TEST_F(Executor, FollowsChangingShapesAsTheArenaGrows) {
  const Graph graph = branching_graph(Size(Symbol{"rows", {0, 1000}, 16}));
  GpuModel model(graph);
  expect_calls_agree(model, graph, {16, 16, 1, 16, 1, 0, 0, 0, 900, 16, 900, 1, 900, 16});
}

TEST_F(Executor, ReplaysTunedKernelsWithNewAddresses) {
  const Graph graph = branching_graph(Size(Symbol{"rows", {1, 1000}, 128}), DType::kFloat16);
  CompileOptions options = gpu_options();
  options.optimization_level = 2;
  GpuModel model(graph, options);
  expect_calls_agree(model, graph, {128, 128, 128, 3, 3, 3, 128}, 1e-2);
}

TEST_F(Executor, ReplaysLibraryCallsAmongItsOwnKernels) {
  const Graph graph = branching_graph(Size(Symbol{"rows", {1, 1000}, 128}));
  CompileOptions options = gpu_options();
  options.driver_only = false;
  const ScopedVariable forced("INGOT_CUDA_TACTIC", "cublaslt");
  GpuModel model(graph, options);
  expect_calls_agree(model, graph, {128, 128, 128, 1, 1, 1, 777, 777, 128});
}

TEST_F(Executor, ManyReplaysGiveIdenticalBits) {
  GpuModel model(branching_graph(512));
  const ConstantPtr x = random_constant(kFloat, {512, kWidth}, 1);
  const ingot_tensor inputs[] = {model.send(x), model.send(random_constant(kFloat, x->shape, 2))};
  const ingot_tensor output = model.blank_like(x);
  ASSERT_OK(model.run({inputs[0]}, output));
  const ConstantPtr first = model.fetch(output);
  for (int round = 0; round < 100; ++round) {
    // The other input in between leaves different values for a racing kernel to find.
    for (int call = 1; call <= 100; ++call) ASSERT_OK(model.run({inputs[call % 2]}, output));
    ASSERT_EQ(std::memcmp(model.fetch(output)->data(), first->data(), first->byte_count()), 0);
  }
}

TEST_F(Executor, OutlivesMoreShapesThanItKeepsGraphsFor) {
  const Graph graph = branching_graph(Size(Symbol{"rows", {1, 300}, 300}));
  GpuModel model(graph);
  ingot_tensor x = model.send(random_constant(kFloat, {300, kWidth}, 1));
  ingot_tensor y = model.blank_like(random_constant(kFloat, {300, kWidth}, 1));
  for (int call = 0; call < 600; ++call) {
    x.shape[0] = y.shape[0] = 300 - call / 2;
    ASSERT_OK(model.run({x}, y));
  }
  expect_calls_agree(model, graph, {300, 300, 1, 300});
}

TEST_F(Executor, TakesStridedInputs) {
  const Graph graph = branching_graph(kWidth);
  GpuModel model(graph);
  const ConstantPtr x = random_constant(kFloat, {kWidth, kWidth}, 1);
  const std::shared_ptr<Constant> turned = allocate_constant(kFloat, x->shape);
  for (int64_t i = 0; i < kWidth * kWidth; ++i) {
    reinterpret_cast<float*>(turned->storage.get())[i] =
        x->elements<float>()[(kWidth - 1 - i % kWidth) * kWidth + i / kWidth];
  }
  ingot_tensor view = model.send(x);
  view.data = static_cast<float*>(view.data) + (kWidth - 1) * kWidth;
  view.strides[0] = 1;
  view.strides[1] = -kWidth;
  const ingot_tensor output = model.blank_like(x);
  ASSERT_OK(model.run({view}, output));
  EXPECT_LT(error_between(*model.fetch(output), *evaluate(graph, {turned})[0]), kTolerance);
}

TEST_F(Executor, OrdersCallsAcrossStreamsThatComeAndGo) {
  constexpr int64_t kCount = 1 << 20;
  constexpr int kCalls = 30;
  GpuModel model(counting_graph(kCount));
  const ingot_tensor ones = model.send(integers(Ints(kCount, 1)));
  std::vector<ingot_tensor> totals(kCalls);
  for (ingot_tensor& total : totals) total = model.send(integers({0}));
  for (int call = 0; call < kCalls; ++call) {
    cuda::Stream stream;
    if (call % 3 != 0) {
      ASSERT_OK(driver().create_stream(stream.receive(), CU_STREAM_NON_BLOCKING));
    }
    ASSERT_OK(model.run({ones}, totals[call], stream.get()));
  }
  for (int call = 0; call < kCalls; ++call) {
    EXPECT_EQ(model.fetch(totals[call])->element(0), call + 1);
  }
}

TEST_F(Executor, RunsInsideTheCallersCapture) {
  const Graph graph = branching_graph(64);
  GpuModel model(graph);
  const ConstantPtr x = random_constant(kFloat, {64, kWidth}, 1);
  const ingot_tensor in = model.send(x);
  const ingot_tensor out = model.blank_like(x);
  cuda::Stream stream;
  cuda::Handle<CUgraph, &cuda::Driver::destroy_graph> captured;
  ASSERT_OK(driver().create_stream(stream.receive(), CU_STREAM_NON_BLOCKING));

  ASSERT_OK(driver().begin_capture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_THAT(message_of(model.run({in}, out, stream.get())), HasSubstr("before the capture"));
  ASSERT_OK(driver().end_capture(stream.get(), captured.receive()));

  ASSERT_OK(model.run({in}, model.blank_like(x), stream.get()));
  ASSERT_OK(driver().synchronize_stream(stream.get()));
  ASSERT_OK(driver().begin_capture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_OK(model.run({in}, out, stream.get()));
  ASSERT_OK(driver().end_capture(stream.get(), captured.receive()));

  cuda::Handle<CUgraphExec, &cuda::Driver::destroy_executable> executable;
  ASSERT_OK(driver().instantiate_graph(executable.receive(), captured.get(), 0));
  ASSERT_OK(driver().launch_graph(executable.get(), stream.get()));
  ASSERT_OK(driver().synchronize_stream(stream.get()));
  EXPECT_LT(error_between(*model.fetch(out), *evaluate(graph, {x})[0]), kTolerance);
}

TEST_F(Executor, ReportsABadIndexAndCarriesOn) {
  GpuModel model(lookup_graph());
  const ingot_tensor good = model.send(integers({0, 9, 3, 3}));
  const ingot_tensor bad = model.send(integers({0, 10, 3, 3}));
  const ingot_tensor output = model.blank_like(allocate_constant(kFloat, {4, kWidth}));
  for (int round = 0; round < 3; ++round) {
    const Status status = model.run({bad}, output);
    ASSERT_FALSE(status.ok());
    EXPECT_EQ(status.code(), INGOT_INDEX_OUT_OF_RANGE);
    EXPECT_OK(model.run({good}, output));
  }
}

TEST_F(Executor, DefersABadIndexToTheNextCall) {
  GpuModel model(lookup_graph(), gpu_options(), /*deferred_checks=*/true);
  const ingot_tensor good = model.send(integers({0, 9, 3, 3}));
  const ingot_tensor output = model.blank_like(allocate_constant(kFloat, {4, kWidth}));
  EXPECT_OK(model.run({model.send(integers({0, -1, 3, 3}))}, output));
  EXPECT_THAT(message_of(model.run({good}, output)), HasSubstr("previous call"));
  EXPECT_OK(model.run({good}, output));
  EXPECT_OK(model.run({good}, output));
}

TEST_F(Executor, ProfilingUpdatesStateOnce) {
  GpuModel model(counting_graph(1000));
  const ingot_tensor ones = model.send(integers(Ints(1000, 1)));
  std::vector<double> seconds;
  const auto keep = [](void* list, const ingot_step_time* step) {
    static_cast<std::vector<double>*>(list)->push_back(step->seconds);
  };
  ASSERT_OK(model.session().profile(0, {&ones, 1}, nullptr, keep, &seconds));
  EXPECT_THAT(seconds, ::testing::Not(::testing::IsEmpty()));
  EXPECT_THAT(seconds, ::testing::Each(::testing::Gt(0)));
  const ingot_tensor total = model.send(integers({0}));
  ASSERT_OK(model.run({ones}, total));
  EXPECT_EQ(model.fetch(total)->element(0), 2);
}

TEST_F(Executor, LeavesTheCallersContextAlone) {
  evaluate(lookup_graph(), {integers({1, 2, 3, 4})}, gpu_options());
  CUcontext current = nullptr;
  ASSERT_OK(driver().current_context(&current));
  EXPECT_EQ(current, nullptr);
}

}  // namespace
}  // namespace ingot::testing

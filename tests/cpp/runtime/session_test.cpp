// Shapes, strides, state and memory, through the public interface.
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "compiler/evaluate.h"
#include "runtime/models.h"

namespace ingot::test {
namespace {

using ::testing::ElementsAre;
using Values = std::vector<Value>;

Floats first(const std::vector<Tensor>& outputs) {
  return outputs.at(0).to_vector<float>();
}

Graph sum_of_two() {
  return graph_of([](Builder& b) -> Values {
    const TensorType type = floats({symbol("n", 0, kUnbounded, 2), 2});
    const Value x = b.input("x", type);
    return {b.apply(ScalarFn::kAdd, {x, b.input("other", type)})};
  });
}

Graph transposition() {
  return graph_of([](Builder& b) -> Values {
    const Size n = symbol("n", 1, 100, 2);
    return {b.transpose(b.input("x", floats({n, n})), 0, 1)};
  });
}

// x += 1, and gives x + other.
Graph mutation() {
  return graph_of([](Builder& b) -> Values {
    const Value x = b.input("x", floats({2, 2}));
    const Value other = b.input("other", floats({2, 2}));
    b.graph().inputs[0].updated = b.apply(ScalarFn::kAdd, x, 1.0);
    return {b.apply(ScalarFn::kAdd, {b.graph().inputs[0].updated, other})};
  });
}

Tensor restrided(const Tensor& base, const Ints& shape, const Ints& strides, int64_t offset = 0) {
  ingot_tensor raw = Tensor::view(base.data<float>() + offset, shape).raw();
  std::copy(strides.begin(), strides.end(), raw.strides);
  return Tensor(raw);
}

TEST(Shapes, OneModelServesItsWholeRange) {
  Session session(compile(row_sums()));
  for (const int64_t batch : {8, 1, 64, 3, 64}) {
    const Tensor x = counting({batch, 4});
    EXPECT_THAT(session.output_shapes(0, {x}), ElementsAre(Ints{batch, 1}));
    EXPECT_EQ(first(session.run({x})), expected_row_sums(x));
  }
}

TEST(Shapes, TheModelDescribesItsTensors) {
  const Model model = compile(row_sums());
  const MethodInfo method = model.method(model.find_method("forward"));
  const ingot_tensor_info& x = method.inputs.at(0);
  EXPECT_STREQ(x.name, "x");
  EXPECT_EQ(x.dtype, INGOT_FLOAT32);
  EXPECT_THAT((Ints{x.rank, x.min_shape[0], x.opt_shape[0], x.max_shape[0], x.max_shape[1]}),
              ElementsAre(2, 1, 8, 64, 4));
  EXPECT_EQ(method.outputs.at(0).max_shape[0], 64);
  EXPECT_TRUE(
      fails([&] { model.find_method("go"); }, INGOT_INVALID_ARGUMENT, {"'go'", "'forward'"}));
}

TEST(Shapes, BadInputsAreNamedAndHarmless) {
  Session session(compile(row_sums()));
  const auto refuses = [&](const Tensor& x, const std::string& got) {
    return fails([&] { session.run({x}); }, INGOT_BAD_INPUT,
                 {"input 'x': expected float32 [1..64, 4], got " + got});
  };
  EXPECT_TRUE(refuses(counting({65, 4}), "float32 [65, 4]"));
  EXPECT_TRUE(refuses(counting({0, 4}), "float32 [0, 4]"));
  EXPECT_TRUE(refuses(counting({2, 5}), "float32 [2, 5]"));
  EXPECT_TRUE(refuses(counting({4}), "float32 [4]"));
  EXPECT_TRUE(refuses(Tensor(INGOT_INT64, {2, 4}), "int64 [2, 4]"));
  EXPECT_TRUE(
      refuses(Tensor(ingot_tensor{.dtype = 77, .rank = 99}), "an unknown dtype of rank 99"));

  const Tensor x = counting({2, 4});
  EXPECT_TRUE(fails([&] { session.run({x, x}); }, INGOT_INVALID_ARGUMENT, {"1 input (x), got 2"}));
  EXPECT_TRUE(fails([&] { session.run(3, {x}); }, INGOT_INVALID_ARGUMENT, {"below 1, got 3"}));
  EXPECT_TRUE(fails(
      [&] {
        session.run({Tensor::view(x.data<float>(), {2, 4}, {INGOT_CUDA, 1})});
      },
      INGOT_BAD_INPUT, {"'x'", "on cpu, got one on cuda:1"}));
  EXPECT_TRUE(fails(
      [&] {
        session.run({Tensor::view<float>(nullptr, {2, 4})});
      },
      INGOT_BAD_INPUT, {"'x'", "null"}));
  EXPECT_TRUE(fails(
      [&] {
        session.run_into(0, {x}, {counting({3, 1})});
      },
      INGOT_BAD_INPUT, {"output 'y0'", "float32 [2, 1], got float32 [3, 1]"}));
  EXPECT_TRUE(fails([] { check(ingot_session_reset(nullptr)); }, INGOT_INVALID_ARGUMENT));
  EXPECT_EQ(first(session.run({x})), expected_row_sums(x));
}

TEST(Shapes, SharedSizesMustAgreeAndMayBeZero) {
  Session session(compile(sum_of_two()));
  EXPECT_TRUE(fails(
      [&] {
        session.run({counting({3, 2}), counting({4, 2})});
      },
      INGOT_BAD_INPUT, {"input 'other'", "size 3 on axis 0", "of 'x'", "[4, 2]"}));
  const Tensor empty = Tensor::view<float>(nullptr, {0, 2});
  EXPECT_THAT(session.run({empty, empty})[0].shape(), ElementsAre(0, 2));
}

TEST(Shapes, AnOverflowIsRefused) {
  Session session(compile(graph_of([](Builder& b) -> Values {
    const Size n = symbol("n", 0, kUnbounded, 2);
    const Value x = b.broadcast(b.input("x", floats({n})), {n, n, n});
    return {b.apply(ScalarFn::kNeg, {x})};
  })));
  const Tensor huge = restrided(counting({1}), {int64_t{1} << 40}, {0});
  EXPECT_TRUE(fails([&] { session.output_shapes(0, {huge}); }, INGOT_BAD_INPUT, {"too large"}));
}

TEST(Shapes, DerivedSizesAndGuardsAreChecked) {
  Session session(compile(graph_of([](Builder& b) -> Values {
    const Size n = symbol("n", 1, 9, 2);
    const Size m = symbol("m", 1, 9, 2);
    const Value x = b.input("x", floats({n * 4 + 1, m}));
    b.require_at_least_zero(n - m, "n >= m");
    return {b.apply(ScalarFn::kNeg, {x})};
  })));
  EXPECT_THAT(session.run({counting({9, 2})})[0].shape(), ElementsAre(9, 2));
  EXPECT_TRUE(fails(
      [&] {
        session.run({counting({8, 1})});
      },
      INGOT_BAD_INPUT, {"[5..37, 1..9]", "a multiple of 4 plus 1"}));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(fails(
        [&] {
          session.run({counting({9, 3})});
        },
        INGOT_BAD_INPUT, {"n >= m", "[9, 3]"}));
  }
}

TEST(Shapes, TheFirstVariantThatHoldsRuns) {
  const auto variant = [](int64_t min, int64_t max, double value) {
    return graph_of([&](Builder& b) -> Values {
      return {b.apply(ScalarFn::kAdd, b.input("x", floats({symbol("n", min, max, max)})), value)};
    });
  };
  const Model model = compile(Program{{{"forward", {variant(1, 2, 10), variant(2, 4, 20)}}}});
  Session session(model);
  EXPECT_THAT(first(session.run({counting({2})})), ElementsAre(10, 11));
  EXPECT_THAT(first(session.run({counting({3})})), ElementsAre(20, 21, 22));
  EXPECT_TRUE(fails([&] { session.run({counting({5})}); }, INGOT_BAD_INPUT, {"[1..2]", "[2..4]"}));
  EXPECT_EQ(model.method().inputs[0].max_shape[0], 4);
}

TEST(Strides, AnyLayoutIsAcceptedAndCounted) {
  Session session(compile(row_sums()));
  const Tensor base = counting({64});
  session.run({counting({3, 4})});
  EXPECT_EQ(session.stats().hidden_copies, 0);
  for (const Tensor& x : {restrided(base, {3, 4}, {1, 3}), restrided(base, {3, 4}, {0, 2}),
                          restrided(base, {3, 4}, {-8, -1}, 40)}) {
    EXPECT_EQ(first(session.run({x})), expected_row_sums(x));
  }
  EXPECT_EQ(session.stats().hidden_copies, 3);

  const Tensor x = counting({2, 4});
  const Tensor wide(INGOT_FLOAT32, {4});
  session.run_into(0, {x}, {restrided(wide, {2, 1}, {2, 1})});
  EXPECT_THAT(wide.to_vector<float>(),
              ElementsAre(expected_row_sums(x)[0], 0, expected_row_sums(x)[1], 0));
}

TEST(Strides, AMisalignedInputIsAccepted) {
  const Tensor x = counting({2, 4});
  alignas(8) char bytes[33];
  std::memcpy(bytes + 1, x.raw().data, 32);
  ingot_tensor shifted = x.raw();
  shifted.data = bytes + 1;
  EXPECT_EQ(first(Session(compile(row_sums())).run({Tensor(shifted)})), expected_row_sums(x));
}

TEST(Strides, AnOutputMayBeItsOwnInput) {
  const Tensor x = counting({3, 3});
  Session(compile(transposition())).run_into(0, {x}, {x});
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(0, 3, 6, 1, 4, 7, 2, 5, 8));
}

TEST(Strides, AnOutputInTheSessionMayBeFedBackAndItsStructReused) {
  Session session(compile(transposition()));
  ingot_tensor output = {};
  for (const int64_t n : {2, 50}) {
    const Tensor x = counting({n, n});
    check(ingot_session_run(session.raw(), 0, &x.raw(), 1, &output, 1, nullptr));
    const ingot_tensor transposed = output;
    check(ingot_session_run(session.raw(), 0, &transposed, 1, &output, 1, nullptr));
    EXPECT_EQ(Tensor(output).to_vector<float>(), x.to_vector<float>());
  }
}

TEST(Mutation, WritesReachTheCallerInAnyLayout) {
  Session session(compile(mutation()));
  const Tensor x = counting({2, 2});
  EXPECT_THAT(first(session.run({x, counting({2, 2})})), ElementsAre(1, 3, 5, 7));
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(1, 2, 3, 4));

  const Tensor both = counting({2, 4});
  session.run({restrided(both, {2, 2}, {4, 1}), restrided(both, {2, 2}, {4, 1}, 2)});
  EXPECT_THAT(both.to_vector<float>(), ElementsAre(1, 2, 2, 3, 5, 6, 6, 7));
}

TEST(Mutation, AnInputThatAnotherAliasesIsRefused) {
  Session session(compile(mutation()));
  const Tensor x = counting({2, 2});
  EXPECT_TRUE(fails([&] { session.run({x, x}); }, INGOT_BAD_INPUT, {"'x'", "overlaps", "'other'"}));
  EXPECT_TRUE(fails(
      [&] {
        session.run({restrided(x, {2, 2}, {0, 1}), counting({2, 2})});
      },
      INGOT_BAD_INPUT, {"'x'", "stride of 0"}));
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(0, 1, 2, 3));
}

TEST(State, MethodsShareItAndSessionsDoNot) {
  const ConstantPtr initial = constant_of({10, 20}, {2});
  const Graph add = graph_of([&](Builder& b) -> Values {
    const Value x = b.input("x", floats({2}));
    b.graph().state_updates["total"] = b.apply(ScalarFn::kAdd, {b.state("total", initial), x});
    return {};
  });
  const Graph read = graph_of([&](Builder& b) -> Values { return {b.state("total", initial)}; });
  const Model model = compile(Program{{{"add", {add}}, {"read", {read}}}});
  EXPECT_TRUE(model.has_state());
  Session session(model);
  session.run("add", {tensor({1, 2}, {2})});
  session.run("add", {tensor({1, 2}, {2})});
  EXPECT_THAT(first(session.run("read", {})), ElementsAre(12, 24));
  EXPECT_THAT(first(Session(model).run("read", {})), ElementsAre(10, 20));
  session.reset();
  EXPECT_THAT(first(session.run("read", {})), ElementsAre(10, 20));
}

struct CountingAllocator {
  std::atomic<int> allocations = 0;
  std::atomic<int> live = 0;
  int fail_at = -1;
  ingot_allocator raw = {[](void* user, size_t bytes, size_t alignment) -> void* {
                           auto& self = *static_cast<CountingAllocator*>(user);
                           if (self.allocations++ == self.fail_at) return nullptr;
                           ++self.live;
                           return std::aligned_alloc(
                               alignment, (bytes + alignment - 1) / alignment * alignment);
                         },
                         [](void* user, void* memory) {
                           --static_cast<CountingAllocator*>(user)->live;
                           std::free(memory);
                         },
                         this};
};

TEST(Memory, AWarmCallAllocatesNothingAndAllIsGivenBack) {
  CountingAllocator allocator;
  {
    Session session(compile(row_sums(), {.allocator = &allocator.raw}));
    session.run({counting({64, 4})});
    const int before = allocator.allocations;
    for (const int64_t batch : {64, 1, 17, 64}) session.run({counting({batch, 4})});
    EXPECT_EQ(allocator.allocations, before);
  }
  EXPECT_EQ(allocator.live, 0);
}

TEST(Memory, EachAllocationMayFail) {
  const std::string file = file_of(program_of(row_sums()));
  const Tensor x = counting({5, 4});
  for (int fail_at = 0;; ++fail_at) {
    CountingAllocator allocator = {.fail_at = fail_at};
    try {
      Session session(Model::from_memory(file.data(), file.size(), {.allocator = &allocator.raw}));
      EXPECT_EQ(first(session.run({x})), expected_row_sums(x));
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), INGOT_OUT_OF_MEMORY) << error.what();
    }
    EXPECT_EQ(allocator.live, 0);
    if (allocator.allocations <= fail_at) break;
  }
}

TEST(Memory, ASessionKeepsItsModelAlive) {
  ingot_session* session = nullptr;
  check(ingot_session_create(compile(row_sums()).raw(), nullptr, &session));
  const Tensor x = counting({2, 4});
  ingot_tensor y = {};
  check(ingot_session_run(session, 0, &x.raw(), 1, &y, 1, nullptr));
  EXPECT_EQ(Tensor(y).to_vector<float>(), expected_row_sums(x));
  ingot_session_release(session);
}

TEST(Threads, SessionsShareAModel) {
  const Model model = compile(row_sums(), {.threads = 2});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&model, thread] {
      Session session(model);
      for (int call = 0; call < 200; ++call) {
        const Tensor x = counting({(call * 7 + thread) % 64 + 1, 4});
        ASSERT_EQ(first(session.run({x})), expected_row_sums(x));
      }
    });
  }
}

TEST(Profile, ReportsEachStepWithItsModule) {
  Session session(compile(row_sums()));
  const std::vector<ingot_step_time> steps = session.profile(0, {counting({64, 4})});
  ASSERT_GE(steps.size(), 2);
  EXPECT_STREQ(steps.back().module, "head.pool");
  EXPECT_GT(steps.back().seconds, 0);
  EXPECT_EQ(steps.back().bytes, (64 * 4 + 64) * sizeof(float));
}

TEST(Evaluate, GivesOutputsAndLeavesItsInputsAlone) {
  const ConstantPtr x = constant_of({1, 2, 3, 4}, {2, 2});
  const std::vector<ConstantPtr> outputs = evaluate(mutation(), {x, x});
  EXPECT_THAT(outputs.at(0)->elements<float>(), ElementsAre(3, 5, 7, 9));
  EXPECT_THAT(x->elements<float>(), ElementsAre(1, 2, 3, 4));
}

}  // namespace
}  // namespace ingot::test

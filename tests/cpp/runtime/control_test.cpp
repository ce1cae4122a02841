// Steps that the session runs itself: branches, loops, sizes from data, and host calls.
#include "compiler/evaluate.h"
#include "runtime/models.h"

namespace ingot::test {
namespace {

using ::testing::ElementsAre;
using Values = std::vector<Value>;

Tensor scalar(int64_t value) {
  return Tensor::from_vector(Ints{value}, {});
}

std::shared_ptr<const Graph> body_of(const std::function<Values(Builder&)>& body) {
  return std::make_shared<const Graph>(graph_of(body));
}

TEST(Branches, EitherSideRuns) {
  const auto side = [](double factor) {
    return body_of([&](Builder& b) -> Values {
      return {b.apply(ScalarFn::kMul, b.input("x", floats({2})), factor)};
    });
  };
  Session session(compile(graph_of([&](Builder& b) -> Values {
    const Value condition = b.input("condition", {DType::kBool, {}});
    const Value x = b.input("x", floats({2}));
    return {b.add({.op = Op::kIf,
                   .inputs = {condition, x},
                   .results = {x.type()},
                   .bodies = {side(2), side(-1)}})
                .result()};
  })));
  for (const bool condition : {true, false, true}) {
    const auto y = session.run({Tensor::view(&condition, {}), tensor({1, 2}, {2})});
    EXPECT_EQ(y[0].to_vector<float>(), (condition ? Floats{2, 4} : Floats{-1, -2}));
  }
}

// While sum(x) < 100, x += sum(step): `step` is made before the loop, and read on every turn.
TEST(Loops, WhatEntersALoopSurvivesEveryTurn) {
  const TensorType type = floats({symbol("n", 1, 1000, 2)});
  const auto total = [](Builder& b, Value x) { return b.reduce(x, Reduction::kSum, {0}); };
  const auto condition = body_of([&](Builder& b) -> Values {
    const Value x = b.input("x", type);
    b.input("step", type);
    return {b.apply(ScalarFn::kLess, b.reshape(total(b, x), {}), 100)};
  });
  const auto body = body_of([&](Builder& b) -> Values {
    const Value x = b.input("x", type);
    const Value moved = b.apply(ScalarFn::kAdd, {x, total(b, b.input("step", type))});
    return {b.scan(b.scan(moved, Reduction::kMax, 0), Reduction::kMax, 0)};
  });
  Session session(compile(graph_of([&](Builder& b) -> Values {
    const Value x = b.input("x", type);
    const Value step = b.apply(ScalarFn::kAdd, x, 1.0);
    return {b.add({.op = Op::kWhile,
                   .inputs = {x, step},
                   .results = {type},
                   .bodies = {condition, body}})
                .result()};
  })));
  EXPECT_THAT(session.run({counting({3})})[0].to_vector<float>(), ElementsAre(36, 37, 38));
  EXPECT_EQ(session.run({counting({200})})[0].to_vector<float>(),
            counting({200}).to_vector<float>());
}

// Gives 0, 1, ... count - 1 as running sums, plus sum(x), which is live while `count` is read.
Graph running_sums() {
  return graph_of([](Builder& b) -> Values {
    const Value count = b.input("count", {DType::kInt64, {}});
    const Value total = b.reduce(b.input("x", floats({3})), Reduction::kSum, {0});
    const Size n = symbol("u0", 0, 2000, 4);
    b.read_size(count, n);
    const Value sums = b.scan(b.cast(b.iota(n), DType::kFloat32), Reduction::kSum, 0);
    return {b.apply(ScalarFn::kAdd, {sums, total}), total};
  });
}

TEST(SizesFromData, MemoryGrowsInTheMiddleOfACall) {
  const Model model = compile(running_sums());
  Session session(model);
  const Tensor x = counting({3});
  EXPECT_TRUE(model.method().outputs[0].is_data_dependent);
  EXPECT_THAT(session.output_shapes(0, {scalar(2), x}), ElementsAre(Ints{-1}, Ints{1}));
  for (const int64_t count : {2, 0, 2000, 7, 7}) {
    Floats expected(count);
    for (int64_t i = 0; i < count; ++i) expected[i] = static_cast<float>(i * (i + 1)) / 2 + 3;
    EXPECT_EQ(session.run({scalar(count), x})[0].to_vector<float>(), expected);
  }
  EXPECT_TRUE(fails(
      [&] {
        session.run({scalar(-1), x});
      },
      INGOT_BAD_INPUT, {"u0", "at least 0 and at most 2000, got -1"}));
}

TEST(SizesFromData, TheCallersBufferServesIfItsShapeIsRight) {
  Session session(compile(running_sums()));
  const std::vector<Tensor> outputs = {counting({3}), counting({1})};
  session.run_into(0, {scalar(3), counting({3})}, outputs);
  EXPECT_THAT(outputs[0].to_vector<float>(), ElementsAre(3, 4, 6));
  EXPECT_TRUE(fails(
      [&] {
        session.run_into(0, {scalar(4), counting({3})}, outputs);
      },
      INGOT_BAD_INPUT, {"'y0'", "[4], got float32 [3]"}));
}

TEST(SizesFromData, EvaluateFindsThem) {
  const int64_t count = 3;
  const auto outputs = evaluate(
      running_sums(), {copy_constant(DType::kInt64, {}, &count), constant_of({0, 1, 2}, {3})});
  EXPECT_THAT(outputs.at(0)->elements<float>(), ElementsAre(3, 4, 6));
}

using Operator = std::function<const char*(const ingot_host_call&)>;

LoadOptions handled_by(Operator& action) {
  return {
      .handlers = {{[](void*, const char* name) -> int { return name == std::string("test.op"); },
                    [](void* user, const ingot_host_call* call) {
                      return (*static_cast<Operator*>(user))(*call);
                    },
                    &action}}};
}

// 2 * op(x + 1), where the operator's result has a length of its own choosing if `is_free`.
Graph through_host(bool is_free) {
  return graph_of([&](Builder& b) -> Values {
    const Size n = symbol("n", 1, 1000, 4);
    const Value x = b.apply(ScalarFn::kAdd, b.input("x", floats({n})), 1.0);
    const Size length = is_free ? symbol("u0", 0, kUnbounded, 4) : n;
    return {b.apply(ScalarFn::kMul, host_call(b, "test.op", x, {length}, {n * 3}), 2.0)};
  });
}

TEST(HostCalls, AResultMayHaveANewSizeAndAnyStrides) {
  Operator every_other = [](const ingot_host_call& call) -> const char* {
    EXPECT_STREQ(call.arguments, "{}");
    EXPECT_EQ(call.sizes[0], 3 * call.inputs[0].shape[0]);
    ingot_tensor result = call.inputs[0];
    result.shape[0] /= 2;
    result.strides[0] = 2;
    EXPECT_EQ(call.deliver(&call, &result), nullptr);
    return nullptr;
  };
  Session session(compile(through_host(/*is_free=*/true), handled_by(every_other)));
  EXPECT_THAT(session.run({counting({6})})[0].to_vector<float>(), ElementsAre(2, 6, 10));
  EXPECT_THAT(session.run({counting({1})})[0].shape(), ElementsAre(0));
  EXPECT_EQ(session.run({counting({1000})})[0].to_vector<float>().back(), 1998);
}

TEST(HostCalls, EachKindOfFailureIsReportedAndHarmless) {
  Operator action;
  Session session(compile(through_host(/*is_free=*/false), handled_by(action)));
  const auto run = [&] { return session.run({counting({2})}); };

  action = [](const ingot_host_call&) { return "no such kernel"; };
  EXPECT_TRUE(fails(run, INGOT_HOST_CALL_FAILED, {"test.op", "no such kernel"}));
  action = [](const ingot_host_call&) { return nullptr; };
  EXPECT_TRUE(fails(run, INGOT_HOST_CALL_FAILED, {"no results"}));
  action = [](const ingot_host_call& call) {
    call.deliver(&call, &counting({3}).raw());
    return nullptr;
  };
  EXPECT_TRUE(fails(run, INGOT_HOST_CALL_FAILED, {"expected float32 [2], got float32 [3]"}));
  action = [&](const ingot_host_call&) {
    EXPECT_TRUE(fails(run, INGOT_INVALID_ARGUMENT, {"already in a call"}));
    return "stop";
  };
  EXPECT_TRUE(fails(run, INGOT_HOST_CALL_FAILED, {"stop"}));
  action = [](const ingot_host_call& call) {
    call.deliver(&call, call.inputs);
    return nullptr;
  };
  EXPECT_THAT(run()[0].to_vector<float>(), ElementsAre(2, 4));
}

TEST(HostCalls, AFileIsRefusedAtLoadIfNothingRunsItsOperators) {
  const Graph graph = graph_of([](Builder& b) -> Values {
    const Value x = b.input("x", floats({2}));
    return {host_call(b, "test.one", host_call(b, "test.two", x, {2}), {2})};
  });
  EXPECT_TRUE(fails([&] { compile(graph); }, INGOT_UNSUPPORTED, {"test.two, test.one"}));

  const Model inspected = compile(graph, {.device = "none"});
  EXPECT_EQ(inspected.method().name, "forward");
  EXPECT_TRUE(fails([&] { Session{inspected}; }, INGOT_INVALID_ARGUMENT, {"inspected"}));
}

}  // namespace
}  // namespace ingot::test

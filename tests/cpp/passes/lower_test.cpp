#include "compiler/evaluate.h"
#include "passes/pass_fixture.h"

namespace ingot {
namespace {

using Fuse = PassTest;

class Lower : public PassTest {
 protected:
  Value floats(const std::vector<float>& values) {
    return input(
        copy_constant(DType::kFloat32, {static_cast<int64_t>(values.size())}, values.data()));
  }

  std::vector<float> result(int index) {
    const ConstantPtr value = evaluate(graph, examples).at(index);
    return {value->elements<float>().begin(), value->elements<float>().end()};
  }

  Value with_first(Value x, double value) {
    return b.scatter(x, b.scalar(value, x.dtype()), {b.iota(1)}, Reduction::kNone, false);
  }

  static std::shared_ptr<const Graph> body(
      const std::vector<Value>& operands,
      const std::function<std::vector<Value>(Builder&, std::vector<Value>)>& build) {
    auto inner = std::make_shared<Graph>();
    Builder builder(*inner);
    std::vector<Value> inputs = operands;
    for (Value& value : inputs) value = builder.input("x", value.type());
    for (const Value value : build(builder, inputs)) inner->outputs.push_back({"y", value});
    return inner;
  }
};

TEST_F(Fuse, ADiamondIsOneMap) {
  const Value x = b.apply(kExp, {input({4, 5})});
  output(add(b.apply(kSin, {x}), b.apply(kMul, x, 3)));
  EXPECT_EQ(operations().size(), 1);
}

TEST_F(Fuse, StaysWithinTheLimits) {
  Value x = input({4});
  for (int i = 0; i < 100; ++i) x = b.apply(kSin, {i < 30 ? add(x, input({4})) : x});
  output(x);
  const std::vector<Operation> steps = operations();
  EXPECT_LE(steps.size(), 4);
  for (const Operation& step : steps) {
    EXPECT_LE(step.program.instrs.size(), kMaxScalarInstrs);
    EXPECT_LE(step.inputs.size(), kMaxScalarInputs);
  }
}

TEST_F(Fuse, RepeatsOnlyCheapWorkUnderABroadcast) {
  const Value x = input({64, 8});
  output(mul(x, b.apply(kNeg, {input({8})})));
  output(mul(x, b.apply(kExp, {input({8})})));
  EXPECT_EQ(work_of(operations()), "neg+mul exp mul");
}

TEST_F(Fuse, AResidualComputedLaterJoinsTheLongerBranch) {
  const Value x = input({4, 16});
  const Value branch = linear(b.apply(kRelu, {linear(x, 24)}), 8);
  output(b.apply(kRelu, {add(branch, linear(x, 8))}));
  EXPECT_EQ(work_of(operations()), "matmul+add+relu matmul+add matmul+add+add+relu");
}

TEST_F(Fuse, AQuantisedShortcutIsStoredAsCodes) {
  const Value x = input({4, 16});
  const Value branch = linear(b.apply(kRelu, {linear(x, 24)}), 8);
  const Value codes = b.cast(b.apply(kRound, {linear(x, 8)}), DType::kInt8);
  output(add(branch, b.apply(kMul, b.cast(codes, DType::kFloat32), 0.3)));
  const std::vector<Operation> steps = operations();
  ASSERT_EQ(steps.size(), 3);
  EXPECT_EQ(steps[1].outputs[0].dtype, DType::kInt8);
}

TEST_F(Fuse, LooksThroughViews) {
  const Value patches = b.transpose(b.reshape(conv(input({2, 1, 4, 4}), 8), {2, 8, 16}), 1, 2);
  output(add(b.apply(kGelu, {patches}), weight({16, 8})));
  EXPECT_EQ(work_of(operations()), "conv+gelu+add");
}

TEST_F(Fuse, ARotaryEmbeddingIsOneMap) {
  const Value x = input({2, 3, 8});
  const Value rotated = b.concat({b.apply(kNeg, {b.slice(x, 2, 4, 4)}), b.slice(x, 2, 0, 4)}, 2);
  output(add(mul(x, input({3, 8})), mul(rotated, input({3, 8}))));
  EXPECT_EQ(operations().size(), 1);
}

TEST_F(Fuse, AMapDoesAReshapesCopy) {
  const Value merged = b.reshape(b.transpose(input({2, 3, 4}), 0, 1), {6, 4});
  output(add(merged, input({6, 4})));
  EXPECT_EQ(work_of(operations()), "add");
}

TEST_F(Lower, HeadsFoldedIntoTheBatchAreNotCopied) {
  const Value packed = linear(input({5, 2, 8}), 24);
  const auto heads = [&](int64_t start) {
    const Value folded = b.reshape(b.slice(packed, 2, start, 8), {5, 4, 4});
    return b.reshape(b.transpose(folded, 0, 1), {2, 2, 5, 4});
  };
  output(b.attention(b.apply(kMul, heads(0), 0.5), heads(8), heads(16), {}, 0.1, false));
  EXPECT_EQ(work_of(operations()), "matmul+add attention");
}

TEST_F(Fuse, LooksPastAClassToken) {
  const Value token = b.broadcast(weight({8}), {1, 1, 8});
  const Value tokens = b.concat({token, linear(input({1, 4, 16}), 8)}, 1);
  output(b.norm(add(tokens, weight({5, 8})), {}, {}, 1e-5, true));
  EXPECT_EQ(work_of(operations()), "matmul+add copy norm");
}

TEST_F(Lower, AConvolutionalNetworkConvertsOnceAtEachEnd) {
  const Size batch(Symbol{"n", {1, 8}, 1});
  const Value x = conv(b.apply(kMul, input({batch, 3, 6, 6}), 2), 8);
  const Value pooled = b.pool(x, Reduction::kMax, {3, 3}, {{1, 1}, {1, 1}, {1, 1}, {1, 1}});
  output(conv(add(x, pooled), 8));
  EXPECT_EQ(work_of(operations()), "mul conv pool add conv copy");
}

TEST_F(Lower, ATransformerLayerCopiesNothing) {
  const Size batch(Symbol{"n", {1, 8}, 2});
  const Size length(Symbol{"l", {1, 64}, 5});
  const Value x = input({batch, length, 16});
  const auto heads = [&] {
    return b.transpose(b.reshape(linear(x, 16), {batch, length, 2, 8}), 1, 2);
  };
  const Value mixed = b.attention(heads(), heads(), heads(), {}, 0.05, false);
  const Value projected = linear(b.reshape(b.transpose(mixed, 1, 2), x.shape()), 16);
  output(b.norm(add(projected, x), {}, {}, 1e-5, true));
  EXPECT_EQ(work_of(operations()), "matmul+add attention matmul+add+add norm");
}

TEST_F(Lower, ConcatenatesInPlace) {
  const Value both = conv(input({2, 1, 4, 4}), 16);
  const Value half = b.slice(both, 1, 8, 8);
  const Value small = conv(input({2, 1, 2, 2}), 8);
  const Value spread = b.broadcast(b.reshape(small, {2, 8, 2, 1, 2, 1}), {2, 8, 2, 2, 2, 2});
  const Value inner = b.concat({b.slice(both, 1, 0, 8), half, conv(half, 8)}, 1);
  output(conv(b.concat({inner, b.reshape(spread, {2, 8, 4, 4})}, 1), 1));
  EXPECT_EQ(work_of(operations()), "conv conv conv copy conv");  // the copy enlarges
}

TEST_F(Lower, ADenseBlockSharesOneBuffer) {
  std::vector<Value> features = {conv(input({1, 1, 4, 4}), 8)};
  for (int i = 0; i < 3; ++i) features.push_back(conv(b.concat(features, 1), 8));
  output(conv(b.concat(features, 1), 1));
  EXPECT_EQ(work_of(operations()), "conv conv conv conv conv");
}

TEST_F(Lower, OutputsShareNothing) {
  const Value x = input({4});
  const Value y = b.apply(kExp, {x});
  for (const Value value : {y, b.reshape(y, {2, 2}), x, weight({3})}) output(value);
  const std::vector<Operation> steps = operations();
  EXPECT_EQ(work_of(steps), "exp copy copy copy");
  for (int i = 0; i < steps.size(); ++i) EXPECT_EQ(steps[i].outputs[0].buffer->index, i);
}

TEST_F(Lower, NothingIsDoneForAnEmptyResult) {
  output(b.apply(kExp, {b.slice(input({4, 2}), 0, 1, 0)}));
  EXPECT_EQ(work_of(operations()), "");
}

TEST_F(Lower, ACacheIsNotCopied) {
  const Value cache = b.transpose(b.state("cache", random({2, 16, 4})), 0, 1);
  const Value written =
      b.scatter(cache, input({1, 2, 4}), {input({1}, DType::kInt64)}, Reduction::kNone, false);
  graph.state_updates["cache"] = b.transpose(written, 0, 1);
  graph.state_updates["count"] = b.apply(kAdd, b.state("count", random({1})), 1);
  output(b.reduce(written, Reduction::kSum, {0}));
  EXPECT_EQ(work_of(operations()), "scatter add reduce");
}

TEST_F(Lower, NorIsASliceOfACache) {
  const auto written = [&](Value data, int axis, Value indices, Value updates) {
    const Value result = b.scatter(b.move_axis(data, axis, 0), b.move_axis(updates, axis, 0),
                                   {indices}, Reduction::kNone, false);
    return b.move_axis(result, 0, axis);
  };
  const Value cache = b.state("cache", random({3, 4, 16, 5}));
  const Value layer = b.squeeze(b.slice(cache, 0, 1, 1), 0);
  const Value rows =
      written(b.slice(layer, 0, 2, 2), 1, input({1}, DType::kInt64), input({2, 1, 5}));
  const Value updated =
      written(cache, 0, b.iota(1, 1), b.unsqueeze(written(layer, 0, b.iota(2, 2), rows), 0));
  graph.state_updates["cache"] = updated;
  output(b.apply(kNeg, {updated}));
  EXPECT_EQ(work_of(operations()), "scatter neg");
}

TEST_F(Lower, AScatterSparesWhatIsReadLater) {
  const Value x = b.apply(kNeg, {floats({1, 2})});
  const Value y = b.apply(kAbs, {x});
  output(with_first(b.concat({x, y}, 0), 9));
  output(add(with_first(y, 7), y));
  output(b.apply(kMul, x, 2));
  EXPECT_EQ(result(0), std::vector<float>({9, -2, 1, 2}));
  EXPECT_EQ(result(1), std::vector<float>({8, 4}));
  EXPECT_EQ(result(2), std::vector<float>({-2, -4}));
}

TEST_F(Lower, ALoopSwapsItsCarriedValues) {
  const std::vector<Value> carried = {floats({0}), floats({1, 2}), floats({3, 4})};
  const auto condition = body(carried, [](Builder& inner, std::vector<Value> x) {
    return std::vector{inner.apply(kLess, x[0], 3)};
  });
  const auto step = body(carried, [](Builder& inner, std::vector<Value> x) {
    return std::vector{inner.apply(kAdd, x[0], 1), x[2], x[1]};
  });
  const std::vector<TensorType> types = {carried[0].type(), carried[1].type(), carried[2].type()};
  const Node& loop = b.add(Node{Op::kWhile, carried, types, {}, {}, {condition, step}});
  output(b.concat({loop.result(0), loop.result(1), loop.result(2)}, 0));
  optimized(0);
  EXPECT_EQ(result(0), std::vector<float>({3, 3, 4, 1, 2}));
}

TEST_F(Lower, TakesEitherBranch) {
  const Value x = floats({1, 2});
  const auto negate = body({x}, [](Builder& inner, std::vector<Value> operands) {
    return std::vector{inner.apply(kNeg, std::move(operands))};
  });
  const auto keep = body({x}, [](Builder&, std::vector<Value> operands) { return operands; });
  for (const double limit : {0.0, 5.0}) {
    const Value condition = b.apply(kLess, b.slice(x, 0, 0, 1), limit);
    output(b.add(Node{Op::kIf, {condition, x}, {x.type()}, {}, {}, {negate, keep}}).result());
  }
  optimized(0);
  EXPECT_EQ(result(0), std::vector<float>({1, 2}));
  EXPECT_EQ(result(1), std::vector<float>({-1, -2}));
}

TEST_F(Lower, WritesNothingIntoABufferWhoseSizeIsNotYetKnown) {
  const Value early = b.apply(kNeg, {floats({2, 5, 7})});
  const Size count(Symbol{"count", {0, 3}, 1});
  b.read_size(b.apply(kAbs, {b.slice(early, 0, 0, 1)}), count);
  output(b.concat({b.apply(kAbs, {b.slice(early, 0, 0, count)}), early}, 0));
  EXPECT_EQ(result(0), std::vector<float>({2, 5, -2, -5, -7}));
}

}  // namespace
}  // namespace ingot

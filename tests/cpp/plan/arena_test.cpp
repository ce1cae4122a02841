#include "compiler/plan/arena.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "compiler/plan/layout.h"

namespace ingot {
namespace {

// Every entry's value, given the symbols' in the order in which they were declared.
Ints run(const SizeTable& sizes, const Ints& symbols) {
  Ints values;
  for (const SizeTable::Entry& entry : sizes.entries()) {
    int64_t value = entry.form == SizeTable::Form::kSymbol ? symbols.at(entry.left) : entry.hint;
    if (entry.form == SizeTable::Form::kFunction) {
      EXPECT_TRUE(format::apply(entry.fn, values[entry.left], values[entry.right], value));
    }
    values.push_back(value);
  }
  return values;
}

class Arena : public ::testing::Test {
 protected:
  Arena() {
    sizes_.declare(*n_.as_symbol(), 0);
    sizes_.declare(*m_.as_symbol(), 0);
  }

  void add(const Size& bytes, int first, int last) {
    lifetimes_.push_back({&buffers_.emplace_back(Buffer{.bytes = bytes}), first, last});
  }

  const Size n_{Symbol{"n", {0, 1000}, 8}};
  const Size m_{Symbol{"m", {0, 1000}, 500}};
  SizeTable sizes_;
  std::deque<Buffer> buffers_;
  std::vector<Lifetime> lifetimes_;
};

TEST_F(Arena, LiveBuffersNeverOverlapAtAnySizes) {
  std::mt19937 random(1);
  const Sizes choices = {n_ * 4, m_ * 100, n_ * m_, 3000, floor_div(m_, 3) * n_ * 8, n_ * n_, 0};
  std::vector<SizeId> lengths;
  for (int i = 0; i < 300; ++i) {
    const int first = static_cast<int>(random() % 200);
    add(choices[random() % choices.size()], first, first + random() % (i % 10 == 0 ? 100 : 5));
    lengths.push_back(sizes_.add(buffers_.back().bytes));
  }
  const ArenaLayout layout = lay_out_arena(lifetimes_, sizes_);
  for (const Ints& symbols : {Ints{8, 500}, {0, 0}, {1000, 1}, {1, 1000}, {1000, 1000}}) {
    const Ints values = run(sizes_, symbols);
    const auto start = [&](size_t i) { return values[layout.starts[i]]; };
    const auto end = [&](size_t i) { return start(i) + values[lengths[i]]; };
    for (size_t a = 0; a < lengths.size(); ++a) {
      ASSERT_TRUE(start(a) % 256 == 0 && end(a) <= values[layout.bytes]);
      for (size_t b = 0; b < a; ++b) {
        if (lifetimes_[a].last < lifetimes_[b].first || lifetimes_[b].last < lifetimes_[a].first)
          continue;
        ASSERT_TRUE(end(a) <= start(b) || end(b) <= start(a)) << a << " and " << b;
      }
    }
  }
}

TEST_F(Arena, AChainNeedsTwoBuffersOfTheActualSize) {
  for (int step = 0; step < 50; ++step) add(n_ * 1024, step, step + 1);
  const SizeId bytes = lay_out_arena(lifetimes_, sizes_).bytes;
  EXPECT_EQ(run(sizes_, {1, 0})[bytes], 2 * 1024);
  EXPECT_EQ(run(sizes_, {900, 0})[bytes], 2 * 900 * 1024);
}

TEST_F(Arena, ManyLiveBuffersGiveAProgramOfLinearLength) {
  constexpr int kCount = 20000;
  for (int step = 0; step < kCount; ++step) {
    add(n_ * 256, step, kCount);
    add(n_ * 512, step, step + 1);
  }
  const SizeId bytes = lay_out_arena(lifetimes_, sizes_).bytes;
  EXPECT_EQ(sizes_[bytes].hint, 8 * 256 * (kCount + 4));
  EXPECT_LT(sizes_.entries().size(), 4 * lifetimes_.size());
}

TEST_F(Arena, TheSizeProgramSharesWorkAndFollowsPython) {
  const SizeId quotient = sizes_.add(floor_div(n_ - 9, m_));
  const SizeId remainder = sizes_.add(mod(n_ - 9, m_));
  const size_t count = sizes_.entries().size();
  EXPECT_EQ(sizes_.add(floor_div(n_ - 9, m_)), quotient);
  EXPECT_EQ(sizes_.entries().size(), count);
  EXPECT_EQ(run(sizes_, {2, 4})[quotient], -2);
  EXPECT_EQ(run(sizes_, {2, 4})[remainder], 1);
  EXPECT_EQ(run(sizes_, {2, 0})[quotient], 0);
}

Step step(std::vector<TensorRef> inputs, std::vector<TensorRef> outputs) {
  return {.inputs = std::move(inputs), .outputs = std::move(outputs)};
}

TEST(Lifetimes, WhatCrossesALoopsEdgeLastsForAllOfIt) {
  const auto fresh = [] { return temporary(DType::kFloat32, {4}); };
  const TensorRef before = fresh(), inside = fresh(), after = fresh();
  const std::vector<Step> steps = {step({}, {before}),
                                   step({before}, {}),
                                   step({}, {inside}),
                                   step({inside}, {after}),
                                   {.kind = StepKind::kJump, .target = 1},
                                   step({after}, {})};
  const auto spans = [&](int reuse_distance) {
    std::vector<std::pair<int, int>> result;
    for (const Lifetime& lifetime : find_lifetimes(steps, reuse_distance)) {
      result.emplace_back(lifetime.first, lifetime.last);
    }
    return result;
  };
  EXPECT_EQ(spans(0), (std::vector<std::pair<int, int>>{{0, 4}, {2, 3}, {1, 5}}));
  EXPECT_EQ(spans(2), (std::vector<std::pair<int, int>>{{0, 6}, {2, 5}, {1, 7}}));
}

TEST(Stages, ABufferSizedByDataHasALaterArenaAndNoEarlierUse) {
  const Size count(Symbol{"u0", {0, kUnbounded}, 4});
  const TensorRef value = temporary(DType::kInt64, {});
  const TensorRef late = temporary(DType::kFloat32, {count});
  Step read = {.kind = StepKind::kReadSize, .inputs = {value}};
  read.attributes.set(attr::kSizes, {count});
  Plan plan = {.steps = {step({}, {value}), read, step({value}, {late})}};

  const PlanLayout layout = lay_out(plan, 0);
  EXPECT_EQ(layout.tensors[layout.steps[2].inputs[0]].arena, 0);
  EXPECT_EQ(layout.tensors[layout.steps[2].outputs[0]].arena, 1);
  std::swap(plan.steps[1], plan.steps[2]);
  EXPECT_THROW(lay_out(plan, 0), std::runtime_error);
}

}  // namespace
}  // namespace ingot

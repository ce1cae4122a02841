// Prints the time of every tactic for layers of common models. It runs only when asked for, with
// --gtest_also_run_disabled_tests --gtest_filter='*Timing*'.
#include <gtest/gtest.h>

#include <algorithm>

#include "backends/cuda/compile/tactic_check.h"
#include "compiler/error.h"
#include "conformance/case.h"
#include "conformance/operations.h"

namespace ingot::conformance {
namespace {

constexpr DType kHalf = DType::kFloat16;

void print_times(const std::function<void(Sketch&, int64_t batch)>& draw) {
  if (!cuda::has_gpu()) GTEST_SKIP() << "no GPU";
  Graph graph;
  Sketch sketch(graph);
  for (const int64_t batch : {1, 32}) draw(sketch, batch);
  const std::vector<Operation> operations = operations_of(graph);
  auto reports = cuda::check_tactics(operations, gpu_options());
  for (size_t i = 0; i < operations.size(); ++i) {
    std::ranges::sort(reports[i], {}, &cuda::TacticReport::seconds);
    fmt::print("{} {}, microseconds (estimated):\n ", name_of(operations[i].op),
               operations[i].inputs[0].to_string());
    for (const cuda::TacticReport& report : reports[i]) {
      EXPECT_EQ(report.failure, "") << report.name;
      fmt::print(" {} {:.1f} ({:.1f})", report.name, report.seconds * 1e6,
                 report.estimated_seconds * 1e6);
    }
    fmt::print("\n");
  }
}

WindowSpec same_size(int64_t window, int64_t stride) {
  return {{stride, stride}, {1, 1}, {window / 2, window / 2}, {window / 2, window / 2}};
}

void output_channels_last(Sketch& s, Value y) {
  s.output(s.move_axis(y, 1, -1));
}

void print_attention_times(DType dtype) {
  print_times([=](Sketch& s, int64_t batch) {
    for (const auto& [heads, length] : {std::pair(12, 128), {12, 197}, {8, 1500}}) {
      const Value all = s.permute(s.random(dtype, {batch, length, 3, heads, 64}), {2, 0, 3, 1, 4});
      const auto part = [&](int i) { return s.squeeze(s.slice(all, 0, i, 1), 0); };
      const Value mask = length == 128 ? s.random(DType::kBool, {batch, 1, 1, length}) : Value();
      s.output(s.transpose(s.attention(part(0), part(1), part(2), mask, 0.125, false), 1, 2));
    }
  });
}

TEST(DISABLED_Timing, Attention) {
  print_attention_times(kHalf);
}

TEST(DISABLED_Timing, Float32Attention) {
  print_attention_times(DType::kFloat32);
}

TEST(DISABLED_Timing, Depthwise) {
  print_times([](Sketch& s, int64_t batch) {
    const int64_t layers[][4] = {{16, 112, 3, 1}, {64, 112, 3, 2}, {72, 56, 5, 2},
                                 {120, 28, 5, 1}, {672, 14, 3, 1}, {960, 7, 5, 1}};
    for (const auto& [channels, side, window, stride] : layers) {
      const Value y = s.conv(s.channels_last(kHalf, {batch, channels, side, side}),
                             s.weights(kHalf, {channels, window, window, 1}),
                             same_size(window, stride), channels);
      output_channels_last(s, s.with_epilogue(y, 1, ScalarFn::kHardSwish));
    }
  });
}

TEST(DISABLED_Timing, ExpandDepthwise) {
  print_times([](Sketch& s, int64_t batch) {
    const int64_t layers[][5] = {{16, 112, 64, 3, 2},
                                 {24, 56, 72, 3, 1},
                                 {40, 28, 120, 5, 1},
                                 {112, 14, 672, 3, 1},
                                 {160, 7, 960, 5, 1}};
    for (const auto& [depth, side, channels, window, stride] : layers) {
      const Value x = s.channels_last(kHalf, {batch, depth, side, side});
      output_channels_last(s, expand_depthwise(s, x, channels, window, stride));
    }
  });
}

TEST(DISABLED_Timing, Float32Convolution) {
  print_times([](Sketch& s, int64_t batch) {
    const int64_t layers[][4] = {{64, 56, 64, 3}, {1024, 14, 256, 1}, {512, 7, 512, 3}};
    for (const auto& [depth, side, channels, window] : layers) {
      const Value weight = s.weights(DType::kFloat32, {channels, window, window, depth});
      const Value x = s.channels_last(DType::kFloat32, {batch, depth, side, side});
      output_channels_last(s, s.conv(x, weight, same_size(window, 1), 1));
    }
  });
}

TEST(DISABLED_Timing, SqueezeExcite) {
  print_times([](Sketch& s, int64_t batch) {
    const int64_t layers[][3] = {{120, 28, 32}, {672, 14, 168}, {960, 7, 240}};
    for (const auto& [channels, side, units] : layers) {
      output_channels_last(
          s, squeeze_excite(s, s.channels_last(kHalf, {batch, channels, side, side}), units));
    }
  });
}

TEST(DISABLED_Timing, Others) {
  print_times([](Sketch& s, int64_t batch) {
    for (const auto& [rows, width] : {std::pair(128, 768), {1500, 512}}) {
      s.output(s.norm(s.random(kHalf, {batch, rows, width}), s.weights(kHalf, {width}),
                      s.weights(kHalf, {width}), 1e-5, true));
    }
    output_channels_last(s, s.pool(s.channels_last(kHalf, {batch, 64, 112, 112}), Reduction::kMax,
                                   {3, 3}, same_size(3, 2)));
    output_channels_last(s, s.pool(s.channels_last(kHalf, {batch, 256, 20, 20}), Reduction::kMax,
                                   {5, 5}, same_size(5, 1)));
    s.output(s.reduce(s.channels_last(kHalf, {batch, 2048, 7, 7}), Reduction::kMean, {2, 3}));
    s.output(s.pad(s.move_axis(s.random(kHalf, {batch, 3, 224, 224}), 1, -1), {0, 3, 3, 0},
                   {0, 3, 3, 1}, 0));
    s.output(s.transpose(s.random(kHalf, {batch, 6400, 144}), 1, 2));
    s.output(s.apply(ScalarFn::kSilu, {s.random(kHalf, {batch, 1 << 19})}));
    if (batch == 1) s.output(s.matmul(s.random(kHalf, {1, 2048}), s.weights(kHalf, {1000, 2048})));
  });
}

}  // namespace
}  // namespace ingot::conformance

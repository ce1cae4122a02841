#pragma once

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "compiler/backend.h"
#include "compiler/ir/builder.h"

namespace ingot {

// A test builds `graph` through `b`, and then looks at what the compiler makes of it.
class PassTest : public testing::Test {
 protected:
  using enum ScalarFn;

  // Values in [-1, 1) for floats; zeros and ones for the rest.
  ConstantPtr random(const Ints& shape, DType dtype = DType::kFloat32);
  Value input(const Shape& shape, DType dtype = DType::kFloat32);  // symbols take their hints
  Value input(const ConstantPtr& example);
  Value weight(const Ints& shape, DType dtype = DType::kFloat32);
  void output(Value value);

  Value add(Value x, Value y) { return b.apply(kAdd, {x, y}); }
  Value mul(Value x, Value y) { return b.apply(kMul, {x, y}); }
  Value linear(Value x, int64_t channels);                    // with a bias
  Value conv(Value x, int64_t channels, int64_t window = 3);  // padded to keep its size
  Value per_channel(Value image);                             // a weight [C, 1, 1]

  // Also checks that the result computes what `graph` does with no rewrite at all. The tolerance
  // is relative to each output's largest value.
  Graph optimized(double tolerance = 1e-5);
  // What a back end with a GPU's layout rules is asked to run for `graph` once it is optimised.
  std::vector<Operation> operations();

  Graph graph;
  Builder b{graph};
  CompileOptions options;
  std::vector<ConstantPtr> examples;

 private:
  void expect_same_values(const Graph& other, double tolerance) const;

  std::mt19937 generator_{1};
};

// Within `tolerance` times the largest wanted value, plus `slack`.
void expect_close(const Constant& got, const Constant& wanted, double tolerance, double slack = 0);

// The names of what does work, a map's being its functions: "conv add+relu".
std::string work_of(const Graph& graph);
std::string work_of(const std::vector<Operation>& operations);
const Node& only(const Graph& graph, Op op);

}  // namespace ingot

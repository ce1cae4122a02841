// Compiles a small graph, and checks it at every instruction set that this machine has.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/builder.h"

namespace ingot::cpu_gemm {

// A row-major tensor, whose values `dtype` can hold exactly unless it is a reference result.
struct Data {
  Ints shape;
  std::vector<double> values;
  DType dtype = DType::kFloat32;
};

Data zeros(Ints shape, DType dtype = DType::kFloat32);
// Uniform between -1 and 1, or over all 8-bit integers, or for bool mostly true.
Data random_data(Ints shape, DType dtype = DType::kFloat32);

enum class Tail : uint8_t {
  kNone,
  kBias,
  kResidualRelu,  // all in registers
  kClamp,         // a bias, and both bounds
  kHardSwish,
  kSilu,
  kGelu,
  kGeluTanh,
  kSiluResidual,   // a bias in registers, then a program with an input
  kScaledBySample  // a program with an input whose rows have no one pitch
};
// Tests go round these as they go round their shapes. With ten, each width would keep to one tail.
inline constexpr Tail kTails[] = {Tail::kNone,           Tail::kBias,         Tail::kResidualRelu,
                                  Tail::kClamp,          Tail::kSiluResidual, Tail::kHardSwish,
                                  Tail::kScaledBySample, Tail::kSilu,         Tail::kGelu};

class Trial {
 public:
  Builder& builder() { return builder_; }

  // `shape` may put symbols in place of the data's sizes.
  Value input(const Data& data, Shape shape = {});
  Value constant(const Data& data);

  // Does the same to the graph's value and to the reference.
  Value add_tail(Tail tail, int channel_axis, Value sums, Data& expected);

  // Also checks that a step's label starts with `kernel`, and that the number of threads changes
  // no bit of the result. NaN and infinity must be just where they are expected. With no
  // `roundings`, the result must be exact.
  void check(Value result, const Data& expected, const std::string& kernel, int roundings = 1);

 private:
  Graph graph_;
  Builder builder_{graph_};
  std::vector<Data> inputs_;
  double largest_sum_ = 0;  // before the tail, which a clamp makes smaller but no more exact
};

}  // namespace ingot::cpu_gemm

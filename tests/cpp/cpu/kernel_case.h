// Runs one operation through the back end, a file and a session, on exactly the strides given.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "compiler/backend.h"
#include "cpu/test_tensor.h"

namespace ingot::cpu::testing {

// A value passes if it is within `absolute + relative * |reference|`.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

// For a result of ordinary size, computed as `dtype` is and then stored as one.
Tolerance rounding_of(DType dtype, double steps = 1);

struct KernelCase {
  Op op;
  Attributes attributes;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;  // with what they hold before the run
  ScalarProgram program;

  using Reference = std::function<Number(int output, const Ints& index)>;

  // At every instruction set that the machine has: the values match, no byte outside the outputs
  // changes, and one thread and three give the same bits.
  void expect(const Reference& reference, Tolerance tolerance = {}) const;
  // The run fails, and leaves the first output as it was if `changes_nothing`.
  void expect_failure(ingot_code code, const std::string& text, bool changes_nothing = false) const;
};

}  // namespace ingot::cpu::testing

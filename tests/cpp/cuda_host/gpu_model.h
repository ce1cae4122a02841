// Builds small graphs for the GPU and runs them as a host would.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "backends/cuda/compile/tactic_check.h"
#include "backends/cuda/run/driver.h"
#include "compiler/ir/builder.h"
#include "runtime/model.h"
#include "runtime/session.h"

namespace ingot::testing {

#define SKIP_WITHOUT_GPU() \
  if (!::ingot::cuda::has_gpu()) GTEST_SKIP() << "there is no GPU"

#define ASSERT_OK(expression) ASSERT_EQ(::ingot::testing::message_of(expression), "")
#define EXPECT_OK(expression) EXPECT_EQ(::ingot::testing::message_of(expression), "")

std::string message_of(Status status);
std::string message_of(CUresult result);

// With no cache and no timing.
CompileOptions gpu_options();

// Floats are in [-bound, bound), and integers in [0, bound).
ConstantPtr random_constant(DType dtype, const Ints& shape, unsigned seed, double bound = 1);
// The largest difference, over the largest magnitude that is expected.
double error_between(const Constant& actual, const Constant& expected);

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ~ScopedVariable();

 private:
  const char* name_;
};

// Has one method. The GPU's context is current while it lives.
class GpuModel {
 public:
  explicit GpuModel(const Graph& graph, const CompileOptions& options = gpu_options(),
                    bool deferred_checks = false);
  ~GpuModel();

  // Each is at a new address.
  ingot_tensor send(const ConstantPtr& constant);
  ingot_tensor blank_like(const ConstantPtr& constant);
  ConstantPtr fetch(const ingot_tensor& dense);

  Status run(const std::vector<ingot_tensor>& inputs, ingot_tensor output,
             CUstream stream = nullptr);
  Session& session() { return *session_; }

 private:
  std::unique_ptr<cuda::ContextScope> scope_;
  ModelPtr model_;
  SessionPtr session_;
  std::vector<void*> allocations_;
};

}  // namespace ingot::testing

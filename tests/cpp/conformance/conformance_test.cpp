// Every case must give on the GPU what it gives on the CPU, by every tactic. Without a GPU the
// cases are only compiled; INGOT_TEST_ALL_TACTICS=1 then compiles every tactic, not just the likely
// best.
#include <gtest/gtest.h>

#include <cstdlib>

#include "backends/cuda/compile/tactic_check.h"
#include "compiler/evaluate.h"
#include "compiler/passes/decompose.h"
#include "compiler/passes/rewriter.h"
#include "conformance/case.h"
#include "conformance/operations.h"

namespace ingot::conformance {
namespace {

std::vector<Case> all_cases() {
  Cases cases;
  add_elementwise_cases(cases);
  add_indexing_cases(cases);
  add_reduction_cases(cases);
  add_decode_cases(cases);
  add_layer_cases(cases);
  add_attention_cases(cases);
  add_integer_cases(cases);
  return cases.all();
}

// The CPU's kernel for codes rounds its other factor, which would make it a poor reference.
Graph with_weights_spelt_out(const Graph& graph) {
  return rewrite(graph, {{"decompose", [](Rewriter& b, const Node& node) {
                            return node.op == Op::kQuantizedMatMul ? decompose(b, node) : Value{};
                          }}});
}

class Conformance : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override { GetParam().draw(sketch_); }

  Graph graph_;
  Sketch sketch_{graph_};
};

TEST_P(Conformance, Compiles) {
  std::vector<std::string> targets = {"sm_90"};
  if (GetParam().also_on_older_gpus) targets.insert(targets.end(), {"sm_75", "sm_86"});
  for (const std::string& target : targets) EXPECT_NO_THROW(build_for(graph_, target)) << target;
}

TEST_P(Conformance, TacticsAgree) {
  if (!cuda::has_gpu() && std::getenv("INGOT_TEST_ALL_TACTICS") == nullptr)
    GTEST_SKIP() << "no GPU";
  const std::vector<Operation> operations = operations_of(graph_);
  const auto reports = cuda::check_tactics(operations, gpu_options());
  for (size_t i = 0; i < operations.size(); ++i) {
    for (const cuda::TacticReport& report : reports[i]) {
      EXPECT_TRUE(report.failure.empty() || report.is_unsupported)
          << report.name << " on " << operations[i].to_string() << ": " << report.failure;
    }
  }
}

TEST_P(Conformance, GpuMatchesCpu) {
  if (!cuda::has_gpu()) GTEST_SKIP() << "no GPU";
  for (const SymbolValues& values : sketch_.runs()) {
    const std::vector<ConstantPtr> inputs = sketch_.make_inputs(values);
    const std::vector<ConstantPtr> expected = evaluate(with_weights_spelt_out(graph_), inputs);
    const std::vector<ConstantPtr> actual = evaluate(graph_, inputs, gpu_options());
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(difference(*actual.at(i), *expected[i], GetParam().code_slack), "")
          << "output " << i << " with sizes " << testing::PrintToString(values);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, Conformance, testing::ValuesIn(all_cases()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace ingot::conformance

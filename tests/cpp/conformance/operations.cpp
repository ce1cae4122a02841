#include "conformance/operations.h"

#include "backends/cuda/compile/tactic_check.h"
#include "compiler/pipeline.h"

namespace ingot::conformance {
namespace {

class Recorder final : public Backend {
 public:
  explicit Recorder(const Backend& real) : real_(&real) {}

  CompiledEngine new_engine() override { return {}; }
  bool keeps_whole(const Node& node) const override { return real_->keeps_whole(node); }
  bool accepts_epilogue(const Node& node) const override { return real_->accepts_epilogue(node); }
  Graph before_fusion(Graph graph) const override { return real_->before_fusion(graph); }
  Graph after_fusion(Graph graph) const override { return real_->after_fusion(graph); }
  LayoutRules layout_rules(const Node& node) const override { return real_->layout_rules(node); }

  std::vector<std::vector<Step>> select(std::span<const Operation> asked) override {
    operations.insert(operations.end(), asked.begin(), asked.end());
    return std::vector<std::vector<Step>>(asked.size());
  }

  std::vector<Operation> operations;

 private:
  const Backend* real_;
};

Program program_of(const Graph& graph) {
  return {{{"forward", {graph}}}};
}

}  // namespace

CompileOptions gpu_options() {
  CompileOptions options;
  options.device = {INGOT_CUDA, 0};
  if (!cuda::has_gpu()) options.targets = {"sm_90"};
  options.optimization_level = 0;
  options.driver_only = true;
  options.cache = cuda::has_gpu();  // each case then needs the same kernels several times
  return options;
}

void build_for(const Graph& graph, const std::string& target) {
  // A back end compiles each distinct kernel once, and many cases share some.
  static const CompileOptions kOptions = gpu_options();
  static std::map<std::string, std::unique_ptr<Backend>> backends;
  std::unique_ptr<Backend>& backend = backends[target];
  if (backend == nullptr) backend = cuda::make_backend(kOptions, target);
  build_engine(program_of(graph), *backend, kOptions);
}

std::vector<Operation> operations_of(const Graph& graph) {
  const CompileOptions options = gpu_options();
  const auto backend =
      cuda::make_backend(options, options.targets.empty() ? "" : options.targets[0]);
  Recorder recorder(*backend);
  build_engine(program_of(graph), recorder, options);
  return recorder.operations;
}

}  // namespace ingot::conformance

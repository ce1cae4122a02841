// The compile half of the CUDA back end.
#include "compiler/backend.h"

#include <cstdlib>

#include "backends/cuda/compile/codes.h"
#include "backends/cuda/compile/decode/fusions.h"
#include "backends/cuda/compile/gemm/norm_fusion.h"
#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/compile/layout_rules.h"
#include "backends/cuda/compile/nvrtc.h"
#include "backends/cuda/compile/plain/fused_layers.h"
#include "backends/cuda/compile/plain/norm_codes.h"
#include "backends/cuda/compile/tuner/tuner.h"
#include "backends/cuda/run/step_format.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

// Lets branches as long as a detector's heads run side by side. Large buffers are reused sooner.
constexpr int kReuseDistance = 48;

constexpr Key<ConstantPtr> kCopyCode{kCopyCodeAttribute};
// The engine cache's key includes these.
constexpr Key<std::string> kBuiltOn{"built_on"};
constexpr Key<int64_t> kKernelsHash{"kernels_hash"};
constexpr Key<std::string> kForcedTactic{"forced_tactic"};

class CudaBackend final : public Backend {
 public:
  CudaBackend(const CompileOptions& options, const std::string& target, TacticLog* log)
      : options_(options),
        target_(resolve_target(target, options)),
        compiler_(target_.architecture, options),
        tuner_(target_, options, compiler_, log) {}

  CompiledEngine new_engine() override {
    CompiledEngine engine = {.device = INGOT_CUDA,
                             .target = fmt::format("sm_{}", target_.architecture),
                             .version = kEngineVersion,
                             .reuse_distance = kReuseDistance};
    engine.attributes.set(kCopyCode, compiler_.cubin("#include \"strided_copy.cuh\"\n"))
        .set(kBuiltOn, host_identity(target_, options_))
        .set(kKernelsHash, static_cast<int64_t>(std::hash<std::string>()(toolchain_identity())));
    if (const char* text = std::getenv("INGOT_CUDA_TACTIC")) {
      engine.attributes.set(kForcedTactic, text);
    }
    return engine;
  }

  bool keeps_whole(const Node& /*composite*/) const override { return true; }

  bool accepts_epilogue(const Node& node) const override {
    switch (node.op) {
      case Op::kMatMul:
      case Op::kQuantizedMatMul:
      case Op::kConv:
      case Op::kPool:
      case Op::kReduce:
      case Op::kGather:
      case Op::kPad:
      case Op::kSoftmax:
      case Op::kNorm: return !needs_error_word(node.program);
      case Op::kAttention: return gives_codes(node.program) && !needs_error_word(node.program);
      default: return false;
    }
  }

  Graph after_fusion(Graph graph) const override {
    graph = fuse_codes_into_norms(fuse_small_layers(graph));
    graph = decode::fuse_cache_updates(decode::fuse_layers(graph));
    if (target_.features.architecture < 80) return graph;
    return gemm::fuse_norms_into_matmuls(graph);
  }

  LayoutRules layout_rules(const Node& node) const override { return layout_rules_of(node); }

  std::vector<std::vector<Step>> select(std::span<const Operation> operations) override {
    return tuner_.select(operations);
  }

 private:
  const CompileOptions& options_;
  const BuildTarget target_;
  KernelCompiler compiler_;
  Tuner tuner_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target) {
  return make_backend(options, target, nullptr);
}

std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target,
                                      TacticLog* log) {
  return std::make_unique<CudaBackend>(options, target, log);
}

}  // namespace ingot::cuda

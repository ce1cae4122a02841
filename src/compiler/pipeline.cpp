#include "compiler/pipeline.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "compiler/error.h"
#include "compiler/ir/verify.h"
#include "compiler/lower/lower.h"
#include "compiler/passes/decompose.h"
#include "compiler/passes/precision.h"
#include "compiler/quantize/codes.h"
#include "compiler/quantize/precision_plan.h"

namespace ingot {
namespace {

// The names that `dump_ir_after` takes, in the order that they run.
constexpr std::array<std::string_view, 11> kPassNames = {
    "convert",        "simplify",  "recognize",     "fold_scales", "merge_siblings", "precision",
    "fold_constants", "decompose", "before_fusion", "fuse",        "after_fusion"};

constexpr int kMaxSimplifyRounds = 8;

Rewrites joined(std::initializer_list<Rewrites> lists) {
  Rewrites all;
  for (const Rewrites& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

// Takes every graph of a program through each pass in turn.
class Pipeline {
 public:
  Pipeline(Program& program, const CompileOptions& options)
      : program_(program), options_(options), budget_{options.rewrite_limit} {
    const std::string& name = options.dump_ir_after;
    if (!name.empty() && name != "all" &&
        std::find(kPassNames.begin(), kPassNames.end(), name) == kPassNames.end()) {
      std::string names = "all";
      for (const std::string_view known : kPassNames) names += fmt::format(", {}", known);
      raise(INGOT_INVALID_ARGUMENT, "dump_ir_after must be one of {}; got '{}'", names, name);
    }
    for (Method& method : program.methods) {
      for (Graph& graph : method.variants) graphs_.push_back(&graph);
    }
  }

  Program& program() const { return program_; }

  void transform(const std::function<Graph(Graph)>& change) {
    for (Graph* graph : graphs_) *graph = change(std::move(*graph));
  }

  // These say whether they changed anything. What is required does not count towards the limit.
  bool apply(const Rewrites& rewrites) { return apply(rewrites, budget_); }
  bool require(const Rewrites& rewrites) {
    RewriteBudget unlimited;
    return apply(rewrites, unlimited);
  }
  bool fold(Folding folding) {
    const int before = budget_.spent;
    fold_constants(graphs_, folding, options_, budget_);
    return budget_.spent != before;
  }

  void simplify() {
    const Rewrites rewrites =
        joined({simplify_algebra(), simplify_views(), simplify_layers(), simplify_concats(),
                simplify_scatters(), simplify_attention()});
    for (int round = 0; round < kMaxSimplifyRounds; ++round) {
      const bool has_simplified = apply(rewrites);
      if (!apply(share_common_subexpressions()) && !has_simplified) return;
    }
  }

  void fold_all() {
    // Knowing a mask's values can leave a little more to fold.
    for (int round = 0; round < 2 && fold(Folding::kAll); ++round) simplify();
  }

  // Ends a pass: checks the graphs, and shows them if asked to.
  void finish(std::string_view pass) const {
    const bool is_shown = options_.dump_ir_after == pass || options_.dump_ir_after == "all";
    for (const Method& method : program_.methods) {
      for (const Graph& graph : method.variants) {
        if (is_shown) {
          const std::string text =
              fmt::format("# {} after {}\n{}\n", method.name, pass, to_string(graph));
          std::fputs(text.c_str(), stderr);
        }
        verify(graph);
      }
    }
    const size_t done = std::find(kPassNames.begin(), kPassNames.end(), pass) - kPassNames.begin();
    options_.progress("optimizing", done + 1, kPassNames.size());
  }

 private:
  bool apply(const Rewrites& rewrites, RewriteBudget& budget) {
    const int before = budget.spent;
    for (Graph* graph : graphs_) *graph = rewrite(*graph, rewrites, &budget);
    return budget.spent != before;
  }

  Program& program_;
  const CompileOptions& options_;
  RewriteBudget budget_;
  std::vector<Graph*> graphs_;
};

constexpr DType kHalves[] = {DType::kFloat16, DType::kBFloat16};

void widen(Pipeline& pipeline, const NodePrecisions& precisions, bool all) {
  bool has_changed = false;
  for (const DType half : kHalves) {
    has_changed |= pipeline.require(widen_to_float32(half, precisions, all));
  }
  if (has_changed) pipeline.simplify();
}

void lower_precision(Pipeline& pipeline, PrecisionPlan& plan, const NodePrecisions& precisions) {
  plan.quantize_layers(pipeline.program(), precisions);
  if (has_integer_products(pipeline.program())) {
    pipeline.simplify();
    // A sum and the ReLU after it take a round each.
    for (int round = 0; round < 2 && pipeline.apply(shorten_requantization()); ++round) {
      pipeline.simplify();
    }
  }
  for (const DType half : kHalves) {
    if (!precisions.has_float_type(half)) continue;
    if (pipeline.require(narrow_float32(half, precisions))) pipeline.simplify();
  }
  if (plan.quantize_weights(pipeline.program(), precisions)) pipeline.simplify();
}

void set_precision(Pipeline& pipeline, PrecisionPlan& plan, const CompileOptions& options,
                   Findings& findings) {
  widen(pipeline, plan.precisions(), /*all=*/plan.needs_measuring());
  if (plan.needs_measuring()) {
    pipeline.fold_all();
    const Lowering lower = [&](const NodePrecisions& precisions) {
      Program trial = pipeline.program();
      Pipeline trial_pipeline(trial, options);
      lower_precision(trial_pipeline, plan, precisions);
      trial_pipeline.fold_all();
      return trial;
    };
    plan.measure(pipeline.program(), lower, findings.warnings);
    findings.calibration = std::make_shared<Calibration>(plan.calibration());
  }
  lower_precision(pipeline, plan, plan.precisions());
  plan.warn_if_idle(pipeline.program(), findings.warnings);
}

std::vector<std::string> warn_of_idle_pins(const std::set<std::string>& idle,
                                           const std::set<std::string>& unknown) {
  std::vector<std::string> warnings;
  warnings.reserve(idle.size());
  for (const std::string& pattern : idle) {
    const char* reason = unknown.contains(pattern)
                             ? "matches nothing in the model"
                             : "has become part of a larger layer, such as an attention: pin that";
    warnings.push_back(fmt::format("precision_pins names {}, which {}", pattern, reason));
  }
  return warnings;
}

Rewrites decompose_unless_kept(const Backend& backend, std::vector<Op> ops) {
  return {{"decompose", [&backend, ops = std::move(ops)](Rewriter& b, const Node& node) {
             const bool is_listed = std::find(ops.begin(), ops.end(), node.op) != ops.end() ||
                                    is_integer_product(node);
             return is_listed && !backend.keeps_whole(node) ? decompose(b, node) : Value{};
           }}};
}

}  // namespace

Program optimize(Program program, const CompileOptions& options) {
  Findings findings;
  return optimize(std::move(program), options, findings);
}

Program optimize(Program program, const CompileOptions& options, Findings& findings) {
  Pipeline pipeline(program, options);
  PrecisionPlan plan(options);
  const std::set<std::string> unknown_pins = plan.precisions().unmatched(program);
  pipeline.finish("convert");

  pipeline.require(split_maps());
  pipeline.simplify();
  if (pipeline.fold(Folding::kScalars)) pipeline.simplify();
  pipeline.finish("simplify");

  if (pipeline.apply(joined({recognize_activations(), recognize_norms(), recognize_attention(),
                             recognize_quantized_layers(options)}))) {
    pipeline.simplify();
  }
  pipeline.finish("recognize");

  // Weights stay expressions until all of these have had their say, so each is computed once.
  // Only a GPU gains from bare norms, but the file would hold two sets of weights if it made its
  // own. Quantised weights would lose by taking in a norm's outliers.
  if (options.device.kind == INGOT_CUDA && !plan.quantizes()) pipeline.apply(fold_norm_affine());
  if (pipeline.apply(fold_scales())) pipeline.simplify();
  pipeline.finish("fold_scales");
  findings.warnings = warn_of_idle_pins(plan.precisions().unmatched(program), unknown_pins);

  pipeline.transform(constants_first);
  pipeline.apply(merge_siblings(plan.precisions()));
  pipeline.finish("merge_siblings");

  set_precision(pipeline, plan, options, findings);
  pipeline.finish("precision");

  pipeline.fold_all();
  pipeline.finish("fold_constants");
  return program;
}

CompiledEngine build_engine(const Program& optimized, Backend& backend,
                            const CompileOptions& options) {
  Program program = optimized;
  Pipeline pipeline(program, options);

  if (pipeline.apply(recognize_key_ranges(backend))) pipeline.simplify();
  const bool has_decomposed = pipeline.require(
      decompose_unless_kept(backend, {Op::kAttention, Op::kRangedAttention, Op::kQuantizedMatMul}));
  if (pipeline.require(decompose_unless_kept(backend, {Op::kSoftmax, Op::kNorm})) ||
      has_decomposed) {
    pipeline.apply(simplify_views());
    pipeline.apply(share_common_subexpressions());
  }
  pipeline.finish("decompose");

  pipeline.transform([&](Graph graph) { return backend.before_fusion(std::move(graph)); });
  pipeline.finish("before_fusion");

  pipeline.apply(fuse_maps());
  if (pipeline.apply(sink_views(backend))) pipeline.apply(fuse_maps());
  pipeline.apply(store_codes());
  pipeline.apply(fuse_epilogues(backend));
  pipeline.apply(fuse_copies());
  pipeline.apply(fuse_through_broadcasts());
  pipeline.finish("fuse");

  pipeline.transform([&](Graph graph) { return backend.after_fusion(std::move(graph)); });
  pipeline.finish("after_fusion");

  CompiledEngine engine = backend.new_engine();
  SharedBuffers buffers;
  for (const Method& method : program.methods) {
    for (const Graph& graph : method.variants) {
      engine.plans.push_back(lower(graph, backend, buffers));
      engine.plans.back().method = method.name;
    }
  }
  return engine;
}

}  // namespace ingot

#include "compiler/pipeline.h"

#include "compiler/ir/verify.h"
#include "compiler/lower/lower.h"
#include "compiler/passes/decompose.h"
#include "compiler/passes/rewriter.h"

namespace ingot {
namespace {

Graph decompose_composites(const Graph& graph, const Backend& backend) {
  const auto where = [&](auto is_chosen) -> Rewrite {
    return {"decompose", [=, &backend](Rewriter& rewriter, const Node& node) {
              return is_chosen(node.op) && !backend.keeps_whole(node) ? decompose(rewriter, node)
                                                                      : Value{};
            }};
  };
  return rewrite(rewrite(graph, {where([](Op op) { return op == Op::kAttention; })}),
                 {where([](Op op) { return op == Op::kSoftmax || op == Op::kNorm; })});
}

}  // namespace

Program optimize(Program program, const CompileOptions& /*options*/) {
  return program;
}

CompiledEngine build_engine(const Program& optimized, Backend& backend,
                            const CompileOptions& /*options*/) {
  CompiledEngine engine = backend.new_engine();
  SharedBuffers buffers;
  for (const Method& method : optimized.methods) {
    for (const Graph& variant : method.variants) {
      const Graph graph =
          backend.after_fusion(backend.before_fusion(decompose_composites(variant, backend)));
      verify(graph);
      engine.plans.push_back(lower(graph, backend, buffers));
      engine.plans.back().method = method.name;
    }
  }
  return engine;
}

}  // namespace ingot

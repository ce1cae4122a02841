// Size expressions, as SymPy's srepr and as the Python text of guards, and the algebra behind them.
#include "compiler/error.h"
#include "compiler/frontend/guard_code.h"
#include "compiler/frontend/sympy.h"
#include "fuzz.h"

namespace {

using namespace ingot;
using namespace ingot::frontend;

// A program whose one input, x, has the shape [s0, s1].
SourceProgram make_program() {
  SourceProgram source;
  source.graph.inputs = {{.kind = Argument::Kind::kTensor, .text = "x"}};
  source.graph.tensors["x"].sizes = {{"Symbol('s0')", 4}, {"Symbol('s1')", 8}};
  source.inputs = {{}};
  source.convention.leaf_paths = {"L['x']"};
  source.symbols["s0"] = {{"s0", {1, 64}, 4}, 4};
  source.symbols["s1"] = {{"s1", {0, kUnbounded}, 8}, 8};
  return source;
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const SourceProgram kSource = make_program();
  const std::string_view text = fuzz::as_text(data, size);
  const auto lookup = [](const std::string& name) -> std::optional<Size> {
    const auto found = kSource.symbols.find(name);
    if (found == kSource.symbols.end()) return std::nullopt;
    return Size(found->second.symbol);
  };
  try {
    Symbols symbols(kSource);
    for (const auto& parsed :
         {parse_guard_code(text, kSource, symbols), parse_srepr(text, lookup)}) {
      if (!parsed) continue;
      const Range range = parsed->range();
      const int64_t typical = parsed->hint();
      const bool is_small = typical > -kUnbounded && typical < kUnbounded;
      fuzz::require(!is_small || (range.min <= typical && typical <= range.max),
                    "a size's range to hold its value");
    }
  } catch (const CompileError&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}

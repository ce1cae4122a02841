#include "backends/cpu/compile/fast.h"

namespace ingot::cpu::fast {

bool takes(const Node& /*node*/) {
  return false;
}

LayoutRules layout_rules(const Node& /*node*/) {
  return {};
}

Graph after_fusion(Graph graph, const CompileOptions& /*options*/) {
  return graph;
}

std::vector<Step> select(const Operation& /*operation*/, const CompileOptions& /*options*/) {
  return {};
}

}  // namespace ingot::cpu::fast

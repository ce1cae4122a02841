// What the names of one source graph stand for, while it is converted.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/convert/operand.h"
#include "compiler/frontend/alias.h"
#include "compiler/frontend/symbols.h"
#include "compiler/partition/support.h"

namespace ingot::frontend {

// What all the graphs of one variant share.
struct VariantState {
  const SourceProgram& source;
  Requests& requests;
  Symbols symbols;
  std::vector<Placement> placements;
  // Records known to be wrong, and so to prove nothing about what is computed from their tensors.
  std::unordered_set<const TensorMeta*> distrusted;
};

struct Binding {
  std::optional<Alias> tensor;
  Operand number;
};

class Scope {
 public:
  Scope(VariantState& variant, Builder& builder, const SourceGraph& graph)
      : variant(variant), builder(builder), graph(graph) {}

  // Each does nothing for an argument that is not a name.
  void bind(const Argument& name, Binding binding);
  void bind_fresh(const Argument& name, const Operand& value);

  Binding binding(const Argument& argument);
  Alias& tensor(const Argument& name);
  // The argument's value at this point of the program.
  Operand resolve(const Argument& argument);

  VariantState& variant;
  Builder& builder;
  const SourceGraph& graph;
  bool is_autocast = false;

 private:
  Binding& find(const Argument& name);

  std::unordered_map<std::string, Binding> bindings_;
};

}  // namespace ingot::frontend

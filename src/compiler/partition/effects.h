// What a call does to memory. An exported program does not hold its operators' schemas, so this
// follows ATen's naming rules unless the exporter passed the schema's facts on.
#pragma once

#include <vector>

#include "compiler/frontend/source.h"

namespace ingot::frontend {

struct Effects {
  // The positions of the arguments that receive the results: the first, or those given as `out`.
  std::vector<size_t> destinations;
  std::vector<size_t> side_writes;  // of those that change besides, such as running statistics
  bool may_alias = false;           // whether the results may be views of the first argument
};

Effects effects_of(const SourceProgram& source, const SourceNode& node);

// Whether the result depends on the strides of an argument, which a host call does not keep.
bool depends_on_strides(const SourceNode& node);

// Whether an operator on a list is given one tensor, of which PyTorch then returns a view.
bool views_its_only_tensor(const SourceNode& node);

}  // namespace ingot::frontend

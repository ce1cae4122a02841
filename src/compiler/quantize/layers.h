// A program's layers, under the names that reports and calibration files use.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace ingot {

// A matrix product, a convolution, an attention or an embedding, outside any branch or loop.
struct Layer {
  // Its module's path, and for any but the module's first with weights, "#" and its name in the
  // exported graph. A layer that several methods or variants share has one name. Where other
  // methods have another layer of that name, its own methods come first, as in "a+b/fc".
  std::string name;
  size_t graph = 0;  // among all the variants of all the methods
  const Node* node = nullptr;
  bool has_constant_weight = false;
};

std::vector<Layer> find_layers(const Program& program);

// A tensor that may be held in 8 bits: a layer's input, or a result that waits to be added to
// another layer's, as on a ResNet's shortcut.
struct Site {
  std::string name;  // the layer's, with ":output" for a result
  Layer layer;
  Value value;

  bool is_input() const { return value == layer.node->inputs[0]; }
};

// Those of every layer that gains from int8, whatever is pinned. Weights must have been folded.
std::vector<Site> find_sites(const Program& program, const std::vector<Layer>& layers);

std::vector<const Graph*> graphs_of(const Program& program);

}  // namespace ingot

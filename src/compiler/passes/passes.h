// The passes, most of them as lists of rewrites. pipeline.cpp puts them in order.
#pragma once

#include <vector>

#include "compiler/backend.h"
#include "compiler/passes/rewriter.h"

namespace ingot {

class NodePrecisions;

using Rewrites = std::vector<Rewrite>;

// Leaves each map with one function, which is the form that the other passes recognise.
Rewrites split_maps();

// These change no value, not even by rounding.
Rewrites share_common_subexpressions();
Rewrites simplify_views();
Rewrites simplify_algebra();
Rewrites simplify_layers();
Rewrites simplify_concats();
Rewrites simplify_scatters();

Rewrites recognize_activations();
Rewrites recognize_norms();
Rewrites recognize_attention();
Rewrites simplify_attention();
// Makes ranged attention where `backend`, which outlives the rewrites, has a kernel for it.
Rewrites recognize_key_ranges(const Backend& backend);

// Moves constant scales, such as a batch norm's, into the weights before them.
Rewrites fold_scales();
// Moves a norm's weight and bias into the layers after it.
Rewrites fold_norm_affine();
// One layer and slices of it, in place of several on one input. Run `constants_first` before it.
// Layers that are pinned differently stay apart. `precisions` outlives the rewrites.
Rewrites merge_siblings(const NodePrecisions& precisions);
Graph constants_first(Graph graph);

enum class Folding : uint8_t { kScalars, kAll };
// Computes now what does not depend on the inputs, once for all the graphs that need it.
void fold_constants(const std::vector<Graph*>& graphs, Folding folding,
                    const CompileOptions& options, RewriteBudget& budget);

// Fusion, in the order that it runs. `backend` outlives the rewrites.
Rewrites fuse_maps();
Rewrites sink_views(const Backend& backend);
Rewrites store_codes();
Rewrites fuse_epilogues(const Backend& backend);
Rewrites fuse_copies();
Rewrites fuse_through_broadcasts();

}  // namespace ingot

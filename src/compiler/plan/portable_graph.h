// The device-independent graph that a file keeps, so that it outlives its engines.
#pragma once

#include <string>

#include "compiler/ir/graph.h"
#include "compiler/plan/sections.h"
#include "runtime/model.h"

namespace ingot {

// Gives the bytes of the graph's own section, and adds its constants to `sections`.
std::string write_portable_graph(const Program& program, Sections& sections);

// The constants point into `model`, and keep it alive.
Program read_portable_graph(Model& model);

}  // namespace ingot

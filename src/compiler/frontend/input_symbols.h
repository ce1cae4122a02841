// The symbols that a program's inputs define.
#pragma once

#include "compiler/frontend/source.h"

namespace ingot::frontend {

// Fills in `source.symbols`, each with its exported range and tuned for its example.
void find_input_symbols(SourceProgram& source);

}  // namespace ingot::frontend

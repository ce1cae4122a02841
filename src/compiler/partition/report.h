// Tells the user what compiled, what fell back, and why.
#pragma once

#include <string>
#include <vector>

#include "compiler/partition/support.h"

namespace ingot::frontend {

struct VariantReport {
  std::string method;
  std::vector<Placement> placements;  // in the program's order
};

// "aten.sort.default (in head.0, model.py:12)"
std::string describe(const SourceNode& node);

// JSON. Any fallback adds a warning to `warnings`.
std::string write_report(const std::vector<VariantReport>& variants,
                         std::vector<std::string> warnings);

// Refuses if anything falls back, with the reasons.
void require_full_compilation(const std::vector<VariantReport>& variants);

}  // namespace ingot::frontend

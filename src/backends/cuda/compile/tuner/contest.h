// Decides which of a problem's candidates to try, and in what order.
#pragma once

#include <functional>

#include "backends/cuda/compile/tactic_check.h"

namespace ingot::cuda {

class Bench;

struct Entrant {
  TacticReport report;  // its `seconds` are infinite if it was passed over
  bool is_library = false;
  std::function<std::vector<Step>()> make_steps;  // waits for NVRTC
  std::vector<Step> steps;

  // Makes the steps, or notes in the report why they do not compile.
  void compile();
};

struct Contest {
  const Operation& operation;
  const std::vector<Step>& reference;
  const CompileOptions& options;
  bool tries_all;
  double library_floor;

  void run(Bench& bench, std::vector<Entrant>& entrants) const;
};

}  // namespace ingot::cuda

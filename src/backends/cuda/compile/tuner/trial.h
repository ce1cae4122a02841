// Checks and times the tactics of one operation.
#pragma once

#include "backends/cuda/compile/tactic_check.h"
#include "backends/cuda/compile/tuner/operands.h"

namespace ingot::cuda {

class Trial {
 public:
  // Runs `reference` and keeps its results.
  Trial(Bench& bench, const Operation& operation, const std::vector<Step>& reference,
        const CompileOptions& options, const TrialSizes& sizes = {});

  // Fills in what `report` lacks. A tactic that is clearly slower than `seconds_to_beat` is timed
  // only roughly, and away from the optimum none is. Raises if memory runs out, or the tactic has
  // left the GPU unusable.
  void run(const std::vector<Step>& steps, double seconds_to_beat, TacticReport& report);

 private:
  // Gives back the bench's memory from here on.
  class MemoryScope {
   public:
    explicit MemoryScope(Bench& bench) : bench_(bench), mark_(bench.mark()) {}
    MemoryScope(const MemoryScope&) = delete;
    MemoryScope& operator=(const MemoryScope&) = delete;
    ~MemoryScope() { bench_.release_to(mark_); }

   private:
    Bench& bench_;
    Bench::Mark mark_;
  };

  void prepare_libraries(const BoundSteps& steps);
  void run_once(BoundSteps& steps, const std::string& what);
  void compare(int output, TacticReport& report);
  std::string describe_element(int output, int64_t index);
  double time(BoundSteps& steps, double seconds_to_beat, const std::string& what);

  Bench& bench_;
  const Operation& operation_;
  const CompileOptions& options_;
  bool is_timed_;
  MemoryScope memory_;
  Operands operands_;
  std::vector<std::byte*> expected_;  // the whole buffer of each output
};

}  // namespace ingot::cuda

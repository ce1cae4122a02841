#include "backends/cuda/compile/tuner/contest.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "backends/cuda/compile/tuner/trial.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

// When a library's first suggestion is this far behind, its later ones do not catch up.
constexpr double kFarBehind = 1.5;

// A library's suggestions for one call differ in a last number.
std::string call_of(const std::string& tactic) {
  return tactic.substr(0, tactic.rfind('_'));
}

// False if it is wrong at one of them, which its report then says.
bool holds_at_other_sizes(const Contest& contest, Bench& bench, Entrant& entrant) {
  for (const TrialSizes& sizes : other_sizes(contest.operation)) {
    TacticReport& report = entrant.report;
    try {
      Trial(bench, contest.operation, contest.reference, contest.options, sizes)
          .run(entrant.steps, INFINITY, report);
    } catch (const CompileError& error) {
      if (error.code() != INGOT_OUT_OF_MEMORY) throw;
      report.failure.clear();
    }
    if (report.failure.empty()) continue;
    report.failure += fmt::format(" (where {})", sizes.to_string());
    return false;
  }
  return true;
}

// Of Ingot's own kernels, the fastest first, until one holds.
void check_at_other_sizes(const Contest& contest, Bench& bench, std::vector<Entrant>& entrants) {
  std::vector<Entrant*> passed;
  for (Entrant& entrant : entrants) {
    if (!entrant.is_library && entrant.report.failure.empty()) passed.push_back(&entrant);
  }
  std::ranges::stable_sort(passed, {},
                           [](const Entrant* entrant) { return entrant->report.seconds; });
  for (Entrant* entrant : passed) {
    if (holds_at_other_sizes(contest, bench, *entrant) && !contest.tries_all) return;
  }
}

}  // namespace

void Entrant::compile() {
  try {
    steps = make_steps();
  } catch (const CompileError& error) {
    if (error.code() != INGOT_INTERNAL) throw;
    report.failure = error.what();
  }
}

void Contest::run(Bench& bench, std::vector<Entrant>& entrants) const {
  for (Entrant& entrant : entrants) {
    if (!entrant.is_library) entrant.compile();
  }
  const std::lock_guard turn(bench.turn());
  Trial trial(bench, operation, reference, options);
  double best = INFINITY;
  std::map<std::string, double> first_suggestions;
  for (Entrant& entrant : entrants) {
    TacticReport& report = entrant.report;
    if (entrant.is_library) {
      const auto first = first_suggestions.find(call_of(report.name));
      const bool is_behind = first != first_suggestions.end() && first->second > kFarBehind * best;
      if (best < library_floor || is_behind) {
        report.seconds = INFINITY;
        continue;
      }
      const GpuTurn::Pause pause(bench.turn());
      entrant.compile();
    }
    if (report.failure.empty()) trial.run(entrant.steps, best, report);
    if (!report.failure.empty() || tries_all) continue;
    best = std::min(best, report.seconds);
    if (entrant.is_library) first_suggestions.emplace(call_of(report.name), report.seconds);
  }
  check_at_other_sizes(*this, bench, entrants);
}

}  // namespace ingot::cuda

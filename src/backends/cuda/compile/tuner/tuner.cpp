#include "backends/cuda/compile/tuner/tuner.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "backends/cuda/compile/nvrtc.h"
#include "backends/cuda/compile/steps.h"
#include "backends/cuda/compile/tuner/bench.h"
#include "backends/cuda/compile/tuner/candidates.h"
#include "backends/cuda/compile/tuner/contest.h"
#include "base/log.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

// A library makes the file depend on it and load more slowly, so it has to win clearly.
constexpr double kLibraryHandicap = 1.03;

Tactic* find_named(std::vector<Tactic>& tactics, const std::string& name) {
  const auto found = std::find_if(tactics.begin(), tactics.end(),
                                  [&](const Tactic& tactic) { return tactic.name == name; });
  return found != tactics.end() ? &*found : nullptr;
}

// A weight with one element becomes a literal, and so changes its problem's key but not this.
std::string place_key(const Operation& operation) {
  return summary(operation) + (operation.origin != nullptr ? operation.origin->node : "");
}

void log_report(const TacticReport& report, const Operation& operation) {
  if (std::isinf(report.seconds)) return;
  if (report.failure.empty()) {
    log(INGOT_LOG_DEBUG, "  %9.2f us (estimate %9.2f, error %.1e) %s", 1e6 * report.seconds,
        1e6 * report.estimated_seconds, report.error, report.name.c_str());
  } else {
    log(report.is_unsupported ? INGOT_LOG_DEBUG : INGOT_LOG_WARNING, "dropped tactic %s of %s: %s",
        report.name.c_str(), summary(operation).c_str(), report.failure.c_str());
  }
}

// Null if they all failed.
const Tactic* fastest(const std::vector<Tactic>& tactics,
                      const std::vector<TacticReport>& reports) {
  const Tactic* best = nullptr;
  double best_seconds = INFINITY;
  for (size_t i = 0; i < tactics.size(); ++i) {
    const double seconds = reports[i].seconds * (uses_library(tactics[i]) ? kLibraryHandicap : 1);
    if (!reports[i].failure.empty() || seconds >= best_seconds) continue;
    best = &tactics[i];
    best_seconds = seconds;
  }
  return best;
}

}  // namespace

Tuner::Tuner(const BuildTarget& target, const CompileOptions& options, KernelCompiler& compiler,
             TacticLog* log)
    : target_(target),
      options_(options),
      context_{target.features, &options},
      compiler_(compiler),
      log_(log),
      timings_(options, "timings") {}

Tuner::~Tuner() = default;

std::vector<std::vector<Step>> Tuner::select(std::span<const Operation> operations) {
  estimate_shares(operations);
  for (const Operation& operation : operations) {
    report_progress("generating kernels");
    add(operation);
  }
  settle_all();

  std::vector<std::vector<Piece>> pieces(operations.size());
  for (size_t i = 0; i < operations.size(); ++i) expand(operations[i], pieces[i]);
  bench_.reset();  // the model is about to need the memory
  std::vector<std::vector<Step>> steps;
  for (size_t i = 0; i < operations.size(); ++i) {
    options_.progress("compiling kernels", i, operations.size());
    steps.push_back(to_steps(pieces[i], operations[i].origin));
  }
  return steps;
}

std::vector<std::vector<TacticReport>> Tuner::survey(std::span<const Operation> operations,
                                                     const std::string& name_filter) {
  std::vector<Problem> problems;
  for (const Operation& operation : operations) {
    std::vector<Tactic> tactics = all_tactics(operation, context_);
    Problem& problem = problems.emplace_back(Problem{operation, tactics.front()});
    std::erase_if(tactics, [&](const Tactic& tactic) {
      return tactic.name.find(name_filter) == std::string::npos;
    });
    problem.candidates = std::move(tactics);
    if (target_.device) prepare(problem.reference);
    for (const Tactic& tactic : problem.candidates) prepare(tactic);
  }
  settle_all();
  std::vector<std::vector<TacticReport>> reports;
  reports.reserve(problems.size());
  for (const Problem& problem : problems) reports.push_back(try_candidates(problem, true));
  return reports;
}

// ---- Choosing ----

bool Tuner::can_time() const {
  return target_.device && options_.optimization_level > 0 &&
         (log_ == nullptr || !log_->is_replaying());
}

const Tactic* Tuner::recall(const Operation& operation, std::vector<Tactic>& tactics) const {
  if (log_ == nullptr || !log_->is_replaying()) return nullptr;
  const std::string* name = log_->recall(problem_key(operation));
  if (name == nullptr) name = log_->recall(place_key(operation));
  return name != nullptr ? find_named(tactics, *name) : nullptr;
}

void Tuner::estimate_shares(std::span<const Operation> operations) {
  shares_.clear();
  if (!can_time()) return;
  std::map<std::string, double> seconds;
  double total = 0;
  for (const Operation& operation : operations) {
    const auto [entry, is_new] = seconds.try_emplace(problem_key(operation), INFINITY);
    for (const Tactic& tactic : is_new ? all_tactics(operation, context_) : std::vector<Tactic>()) {
      entry->second = std::min(entry->second, tactic.estimated_seconds);
    }
    shares_[entry->first] += entry->second;
    total += entry->second;
  }
  for (auto& [key, share] : shares_) share = total > 0 ? share / total : kUsualShare;
}

Tuner::Problem& Tuner::add(const Operation& operation) {
  const auto [entry, is_new] = problems_.try_emplace(problem_key(operation));
  Problem& problem = entry->second;
  if (!is_new) {
    expect(!problem.is_open, "a tactic to be made of operations simpler than its own");
    return problem;
  }
  std::vector<Tactic> tactics = all_tactics(operation, context_);
  const auto share = shares_.find(entry->first);
  problem.operation = operation;
  problem.reference = tactics.front();
  if (const Tactic* recalled = recall(operation, tactics)) {
    problem.candidates = {*recalled};
  } else {
    problem.candidates = shortlist(std::move(tactics), operation, options_, can_time(),
                                   share != shares_.end() ? share->second : kUsualShare);
  }

  const Tactic* known = nullptr;
  if (problem.candidates.size() == 1 && !(can_time() && uses_library(problem.candidates[0]))) {
    known = &problem.candidates[0];
  } else {
    problem.cache_key = fmt::format("{}\n{}\nlevel {}\n{}{}", host_identity(target_, options_),
                                    toolchain_identity(), options_.optimization_level, entry->first,
                                    fingerprint(problem.candidates));
    if (const std::optional<std::string> name = timings_.get(problem.cache_key)) {
      known = find_named(problem.candidates, *name);
    }
  }
  if (known != nullptr) {
    problem.chosen = known->name;
    prepare(*known);
  } else {
    compiler_.request(Bench::kSource);
    prepare(problem.reference);
    // What goes round a library call is compiled only if that is ever tried.
    for (const Tactic& tactic : problem.candidates) {
      if (!uses_library(tactic)) prepare(tactic);
    }
  }
  problem.is_open = false;
  in_order_.push_back(&problem);
  return problem;
}

// Starts compiling what the tactic needs.
void Tuner::prepare(const Tactic& tactic) {
  for (const Action& action : tactic.actions) {
    if (const auto* launch = std::get_if<Launch>(&action)) compiler_.request(launch->source);
    if (const auto* operation = std::get_if<Operation>(&action)) add(*operation);
  }
}

void Tuner::settle_all() {
  for (; settled_count_ < in_order_.size(); ++settled_count_) settle(*in_order_[settled_count_]);
}

void Tuner::settle(Problem& problem) {
  if (problem.chosen.empty()) {
    problem.chosen = choose_by_timing(problem);
    log(INGOT_LOG_DEBUG, "  chose %s", problem.chosen.c_str());
  }
  problem.candidates.clear();  // they may hold repacked weights
}

std::string Tuner::choose_by_timing(const Problem& problem) {
  try {
    const Tactic* best =
        fastest(problem.candidates, try_candidates(problem, options_.optimization_level >= 5));
    if (best == nullptr) return problem.reference.name;
    timings_.put(problem.cache_key, best->name);
    return best->name;
  } catch (const CompileError& error) {
    if (error.code() != INGOT_OUT_OF_MEMORY) throw;
    log(INGOT_LOG_WARNING, "choosing a kernel for %s without timing: %s",
        summary(problem.operation).c_str(), error.what());
    if (log_ != nullptr) log_->mark_guessed();
    const Tactic& likeliest = problem.candidates.front();
    return std::isinf(likeliest.estimated_seconds) ? problem.reference.name : likeliest.name;
  }
}

std::vector<TacticReport> Tuner::try_candidates(const Problem& problem, bool tries_all) {
  const Operation& operation = problem.operation;
  const std::vector<Step> reference = target_.device && !problem.candidates.empty()
                                          ? steps_of(problem.reference, operation)
                                          : std::vector<Step>();
  std::vector<Entrant> entrants;
  for (const Tactic& tactic : problem.candidates) {
    Entrant& entrant = entrants.emplace_back(Entrant{{tactic.name, tactic.estimated_seconds}});
    entrant.is_library = uses_library(tactic);
    entrant.make_steps = [&] {
      report_progress("tuning");
      return steps_of(tactic, operation);
    };
  }

  if (!target_.device) {
    for (Entrant& entrant : entrants) entrant.compile();
  } else if (!entrants.empty()) {
    const ContextScope scope(*target_.device);
    if (bench_ == nullptr) bench_ = std::make_unique<Bench>(*target_.device, compiler_);
    const Contest contest = {operation, reference, options_, tries_all,
                             library_floor(operation, target_.features)};
    contest.run(*bench_, entrants);
  }

  log(INGOT_LOG_DEBUG, "tuning %s", operation.to_string().c_str());
  std::vector<TacticReport> reports;
  for (const Entrant& entrant : entrants) {
    log_report(entrant.report, operation);
    reports.push_back(entrant.report);
  }
  return reports;
}

// ---- From choices to steps ----

// Tactics refer to an operation's own tensors, so each operation's are made afresh.
void Tuner::expand(const Operation& operation, std::vector<Piece>& pieces) {
  Problem& problem = add(operation);
  settle(problem);
  if (log_ != nullptr) {
    log_->record(problem_key(operation), problem.chosen);
    log_->record(place_key(operation), problem.chosen);
  }
  std::vector<Tactic> tactics = all_tactics(operation, context_);
  if (Tactic* chosen = find_named(tactics, problem.chosen)) {
    return expand(std::move(*chosen), operation, pieces);
  }
  // Which tactics there are can depend on the values of the constants.
  tactics = shortlist(std::move(tactics), operation, options_, /*can_time=*/false);
  expand(std::move(tactics.front()), operation, pieces);
}

void Tuner::expand(Tactic tactic, const Operation& operation, std::vector<Piece>& pieces) {
  const std::string label = fmt::format("{}: {}", summary(operation), tactic.name);
  const bool delegates =
      std::any_of(tactic.actions.begin(), tactic.actions.end(), [](auto& action) {
        const auto* inner = std::get_if<Operation>(&action);
        return inner != nullptr && inner->flops() != 0;
      });
  Size flops = delegates ? 0 : operation.flops();
  for (Action& action : tactic.actions) {
    if (const auto* inner = std::get_if<Operation>(&action)) {
      expand(*inner, pieces);
      continue;
    }
    if (const auto* launch = std::get_if<Launch>(&action)) compiler_.request(launch->source);
    pieces.push_back({std::move(action), label, std::exchange(flops, 0)});
  }
}

std::vector<Step> Tuner::steps_of(const Tactic& tactic, const Operation& operation) {
  std::vector<Piece> pieces;
  expand(tactic, operation, pieces);
  return to_steps(pieces, operation.origin);
}

std::vector<Step> Tuner::to_steps(const std::vector<Piece>& pieces, const OriginPtr& origin) {
  std::vector<Step> steps;
  for (const Piece& piece : pieces) {
    const auto* launch = std::get_if<Launch>(&piece.action);
    Step& step =
        steps.emplace_back(launch != nullptr ? launch_step(*launch, compiler_.cubin(launch->source))
                                             : std::get<Step>(piece.action));
    step.label = piece.label;
    step.origin = origin;
    step.flops = piece.flops;
  }
  return steps;
}

void Tuner::report_progress(const char* stage) const {
  options_.progress(stage, settled_count_, in_order_.size());
}

std::string host_identity(const BuildTarget& target, const CompileOptions& options) {
  std::string text = "no GPU";
  if (target.device) {
    text = fmt::format("{} with {} multiprocessors, CUDA {}", target.device->name,
                       target.device->multiprocessors, driver().version);
  }
  if (target.features.architecture != target.architecture) {
    text += fmt::format(", limited to sm_{}", target.features.architecture);
  }
  if (std::getenv("INGOT_CUDA_SANITIZE") != nullptr) text += ", untimed";
  if (options.driver_only) return text;
  return text + fmt::format(", cuBLASLt {}, cuDNN {}", library_version(KernelKind::kMatMul),
                            library_version(KernelKind::kConv));
}

}  // namespace ingot::cuda

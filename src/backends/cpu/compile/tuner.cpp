#include "backends/cpu/compile/tuner.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>

#include "backends/cpu/compile/fast_steps.h"
#include "backends/cpu/compile/steps.h"
#include "backends/cpu/run/kernel.h"
#include "base/log.h"
#include "compiler/error.h"
#include "compiler/ir/builder.h"
#include "compiler/plan/file_writer.h"
#include "runtime/session.h"

namespace ingot::cpu {
namespace {

constexpr int kLeastTimedLevel = 4;
constexpr int kRoundsPerLevel = 5;
constexpr uint64_t kMaxSweepBytes = uint64_t{128} << 20;
// A larger square's weights take more memory, so it must be this much quicker than a smaller one.
constexpr double kRequiredGain = 0.97;

std::string tactic_name(int square) {
  return square == 0 ? "conv" : fmt::format("winograd{}", square);
}

// All that timings depend on, besides the problem.
std::string host_identity(const CompileOptions& options) {
  std::ifstream processors("/proc/cpuinfo");
  std::string line;
  while (std::getline(processors, line) && !line.starts_with("model name") &&
         !line.starts_with("CPU part")) {
  }
  Isa isa = Isa::kPortable;
  raise_if_failed(choose_isa(isa));
  return fmt::format("{}, {}, {} threads, Ingot {}", line, name_of(isa),
                     options.threads > 0 ? options.threads : default_thread_count(),
                     ingot_version());
}

// The convolution alone, at its typical sizes, between tensors of its own.
Operation isolated(const Operation& conv) {
  const auto typical = [](const TensorRef& tensor) {
    const Ints sizes = hints(tensor.shape);
    return temporary(DType::kFloat32, {sizes.begin(), sizes.end()}, channels_last(tensor.rank()));
  };
  return {.op = conv.op,
          .attributes = conv.attributes,
          .inputs = {typical(conv.inputs[0]), conv.inputs[1]},
          .outputs = {typical(conv.outputs[0])}};
}

Step filling_step(const TensorRef& tensor) {
  Operation fill = {.outputs = {tensor}};
  fill.program.add_constant(1, DType::kFloat32);
  return kernel_step(fill, "map");
}

// The least time of each step of a plan that has no inputs.
std::vector<double> time_steps(Plan plan, const CompileOptions& options) {
  std::vector<double> least(plan.steps.size(), INFINITY);
  FileWriter file;
  file.add_engine({.target = "cpu", .version = kEngineVersion, .plans = {std::move(plan)}});
  const ingot_load_options load_options = {.device = "cpu", .threads = options.threads};
  ModelPtr model;
  SessionPtr session;
  raise_if_failed(Model::create(load_options, model));
  file.lend_to(*model);
  raise_if_failed(model->load_engine(load_options));
  raise_if_failed(Session::create(*model, /*deferred_checks=*/false, session));

  const auto note = [](void* user, const ingot_step_time* step) {
    double*& next = *static_cast<double**>(user);
    *next = std::min(*next, step->seconds);
    ++next;
  };
  const int rounds = kRoundsPerLevel * (options.optimization_level - kLeastTimedLevel + 1);
  for (int round = 0; round < rounds; ++round) {
    options.progress("timing kernels", round, rounds);
    double* next = least.data();
    raise_if_failed(session->profile(0, {}, nullptr, note, &next));
  }
  return least;
}

}  // namespace

Tuner::Tuner(const CompileOptions& options, bool is_for_this_host, TacticLog* log)
    : options_(options),
      log_(log),
      times_(is_for_this_host && options.optimization_level >= kLeastTimedLevel) {}

// Between two calls of a layer, all the other layers' weights pass through the caches.
void Tuner::survey(std::span<const Operation> operations) {
  uint64_t bytes = sizeof(float);
  for (const Operation& operation : operations) {
    const bool is_layer = operation.op == Op::kConv || operation.op == Op::kMatMul;
    if (!is_layer || !operation.inputs[1].is_constant()) continue;
    bytes += operation.inputs[1].buffer->bytes.hint();
  }
  sweep_bytes_ = static_cast<int64_t>(std::min(std::bit_ceil(bytes), kMaxSweepBytes));
  chosen_.clear();
}

std::optional<int> Tuner::choose_square(const Operation& operation) {
  if (log_ == nullptr || !(times_ || log_->is_replaying())) return std::nullopt;
  const std::vector<int> squares = fast::possible_squares(operation);
  if (squares.size() < 2) return std::nullopt;

  const Operation problem = isolated(operation);
  const std::string key = problem.to_string();
  const auto [entry, is_new] = chosen_.try_emplace(key);
  if (is_new) entry->second = choose_tactic(problem, squares);
  for (const int square : squares) {
    if (tactic_name(square) != entry->second) continue;
    log_->record(key, entry->second);
    return square;
  }
  return std::nullopt;
}

std::string Tuner::choose_tactic(const Operation& problem, const std::vector<int>& squares) {
  if (log_->is_replaying()) {
    const std::string* recalled = log_->recall(problem.to_string());
    return recalled != nullptr ? *recalled : "";
  }
  if (!timings_) timings_.emplace(options_, "timings");
  const std::string key =
      fmt::format("{}\nlevel {}, among {} bytes of weights\n{}", host_identity(options_),
                  options_.optimization_level, sweep_bytes_, problem.to_string());
  if (std::optional<std::string> known = timings_->get(key)) return *known;
  std::string name = tactic_name(quickest_square(problem, squares));
  timings_->put(key, name);
  return name;
}

// Each candidate finds what it would in the model: its weights far away, and its input just made.
int Tuner::quickest_square(const Operation& problem, const std::vector<int>& squares) const {
  const TensorRef others = temporary(DType::kFloat32, {sweep_bytes_ / size_of(DType::kFloat32)});
  Plan plan = {.method = "forward"};
  std::vector<size_t> last_steps;
  for (const int square : squares) {
    plan.steps.push_back(filling_step(others));
    plan.steps.push_back(filling_step(problem.outputs[0]));
    plan.steps.push_back(filling_step(problem.inputs[0]));
    for (Step& step : fast::select_conv(problem, square)) plan.steps.push_back(std::move(step));
    last_steps.push_back(plan.steps.size() - 1);
  }
  const std::vector<double> seconds = time_steps(std::move(plan), options_);

  size_t best = 0;
  for (size_t index = 0; index < squares.size(); ++index) {
    const double taken = seconds[last_steps[index]];
    log(INGOT_LOG_DEBUG, "%s takes %.1f us: %s", tactic_name(squares[index]).c_str(), taken * 1e6,
        problem.to_string().c_str());
    if (taken < kRequiredGain * seconds[last_steps[best]]) best = index;
  }
  return squares[best];
}

}  // namespace ingot::cpu

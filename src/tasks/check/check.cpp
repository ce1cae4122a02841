#include "ingot/check.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <fstream>
#include <future>

#include "tasks/check/workload.h"
#include "tasks/common/error.h"

namespace ingot::gate {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kUsualCalls = 1000;
constexpr int kUsualSessions = 4;
constexpr int kWarmRounds = 3;  // a GPU replays a graph from the third call on
// A process's size moves a little by itself, as stacks and the heap touch new pages.
constexpr int64_t kResidentSlack = int64_t{1} << 20;

struct Finding {
  const char* outcome;
  std::string summary;
  std::string figures = "{}";
};

const char* passed_if(bool holds) {
  return holds ? "passed" : "failed";
}

std::string json_number(double value) {
  return std::isfinite(value) ? fmt::format("{}", value) : "null";
}

// Zero where the system does not say.
int64_t resident_bytes() {
  int64_t total_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

class Gate {
 public:
  Gate(Model model, const ingot_check_options& options)
      : model_(std::move(model)), options_(options) {}

  Finding outputs() {
    if (ingot_model_test_count(model_.raw()) == 0) {
      const bool is_needed = options_.require_tests != 0 || options_.atol != nullptr;
      return {is_needed ? "failed" : "skipped",
              "the file has no test cases; `ingot add-test` stores them"};
    }
    const ingot_self_check result =
        model_.self_check(options_.atol != nullptr ? *options_.atol : -1);
    return {passed_if(result.passed != 0),
            result.passed != 0
                ? fmt::format("{} test case{}, off by at most {:.3g}", result.test_count,
                              result.test_count == 1 ? "" : "s", result.absolute_error)
                : result.failure,
            fmt::format(R"({{"test_cases": {}, "absolute_error": {}, "relative_error": {}}})",
                        result.test_count, json_number(result.absolute_error),
                        json_number(result.relative_error))};
  }

  Finding memory() {
    Workload workload(model_);
    std::vector<double> times(options_.calls);
    for (int round = 0; round < kWarmRounds; ++round) workload.results();
    const ingot_session_stats before = workload.session().stats();
    const int64_t resident = resident_bytes();
    for (size_t call = 0; call < times.size(); ++call) {
      workload.prepare(call);
      const Clock::time_point start = Clock::now();
      workload.run(call);
      times[call] = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    }
    const int64_t process_growth = resident_bytes() - resident;
    const ingot_session_stats after = workload.session().stats();
    const auto session_growth = static_cast<int64_t>(after.session_bytes - before.session_bytes);
    milliseconds_ = std::move(times);
    return {
        passed_if(session_growth <= 0 && process_growth <= kResidentSlack),
        fmt::format("over {} calls, the session grew by {} bytes and the process by {}",
                    options_.calls, session_growth, process_growth),
        fmt::format(
            R"({{"calls": {}, "weight_bytes": {}, "session_bytes": {}, "session_growth": {}, "process_growth": {}, )"
            R"("hidden_copies": {}, "graph_misses": {}}})",
            options_.calls, after.weight_bytes, after.session_bytes, session_growth, process_growth,
            after.hidden_copies - before.hidden_copies, after.graph_misses - before.graph_misses)};
  }

  // Of the calls that `memory` made.
  Finding latency() {
    if (milliseconds_.empty()) return {"skipped", "the calls did not complete"};
    std::sort(milliseconds_.begin(), milliseconds_.end());
    const auto percentile = [&](size_t share) {
      return milliseconds_[(milliseconds_.size() * share + 99) / 100 - 1];
    };
    const double bound = options_.max_p99_ms;
    return {passed_if(bound == 0 || percentile(99) <= bound),
            fmt::format("p50 {:.4g} ms, p99 {:.4g} ms{}", percentile(50), percentile(99),
                        bound == 0 ? "" : fmt::format(", and {} ms is allowed", bound)),
            fmt::format(R"({{"p50_ms": {}, "p99_ms": {}}})", percentile(50), percentile(99))};
  }

  Finding concurrency() {
    constexpr int kCallsPerRound = 100;  // so that the default makes ten rounds
    Workload alone(model_);
    const std::vector<std::byte> expected = alone.results();
    const int rounds = std::max(options_.calls / kCallsPerRound, kWarmRounds);
    const auto count_differences = [&](Workload& workload) {
      int count = 0;
      for (int round = 0; round < rounds; ++round) count += workload.results() != expected ? 1 : 0;
      return count;
    };
    std::vector<std::future<int>> threads(options_.sessions);
    for (std::future<int>& thread : threads) {
      thread = std::async(std::launch::async, [&] {
        Workload workload(model_);
        return count_differences(workload);
      });
    }
    int differences = 0;
    for (std::future<int>& thread : threads) differences += thread.get();
    const std::string figures =
        fmt::format(R"({{"sessions": {}, "rounds": {}, "differences": {}}})", options_.sessions,
                    rounds, differences);
    if (differences == 0) {
      return {"passed",
              fmt::format("{} sessions side by side give the same bits as one", options_.sessions),
              figures};
    }
    if (count_differences(alone) > 0) {
      return {"skipped",
              "one session's results vary too, as random numbers or a GPU's atomic sums do",
              figures};
    }
    return {"failed",
            fmt::format("sessions side by side gave other results than one, {} times", differences),
            figures};
  }

 private:
  Model model_;
  ingot_check_options options_;
  std::vector<double> milliseconds_;
};

Finding attempt(Gate& gate, Finding (Gate::*step)()) {
  try {
    return (gate.*step)();
  } catch (const std::exception& error) {
    return {"failed", error.what()};
  }
}

ingot_check_options read_options(const ingot_check_options* given) {
  ingot_check_options options = tasks::read_options(given);
  if (options.calls < 0 || options.sessions < 0 || !(options.max_p99_ms >= 0) ||
      (options.atol != nullptr && !(*options.atol >= 0))) {
    tasks::stop(INGOT_INVALID_ARGUMENT,
                "expected calls, sessions, atol and max_p99_ms to be 0 or more");
  }
  if (options.calls == 0) options.calls = kUsualCalls;
  if (options.sessions == 0) options.sessions = kUsualSessions;
  return options;
}

}  // namespace
}  // namespace ingot::gate

ingot_status ingot_model_check(ingot_model* model, const ingot_check_options* options,
                               void (*report)(void* user, const ingot_check_result*), void* user) {
  using namespace ingot;
  using gate::Gate;
  return tasks::guarded([&] {
    tasks::required(report, "report");
    Gate checks(Model::borrow(tasks::required(model, "model")), gate::read_options(options));
    for (const auto& [name, step] : {std::pair{"outputs", &Gate::outputs},
                                     {"memory", &Gate::memory},
                                     {"latency", &Gate::latency},
                                     {"concurrency", &Gate::concurrency}}) {
      const gate::Finding finding = gate::attempt(checks, step);
      const ingot_check_result result = {name, finding.outcome, finding.summary.c_str(),
                                         finding.figures.c_str()};
      report(user, &result);
    }
  });
}

#include <sys/resource.h>

#include <chrono>
#include <numeric>

#include "cli/call.h"
#include "cli/statistics.h"
#include "cli/text.h"

namespace ingot::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct BenchArguments {
  double seconds = 2;
  int warmup = 5;
  bool as_json = false;
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

uint64_t peak_host_bytes() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) * 1024;
}

std::vector<double> time_calls(Call& call, double seconds) {
  constexpr size_t kFewestCalls = 5;
  constexpr size_t kMostCalls = 1'000'000;
  std::vector<double> samples;
  const Clock::time_point began = Clock::now();
  while (samples.size() < kFewestCalls ||
         (samples.size() < kMostCalls && seconds_since(began) < seconds)) {
    const Clock::time_point start = Clock::now();
    call.run_and_wait();
    samples.push_back(seconds_since(start));
  }
  return samples;
}

void bench(const CallArguments& arguments, const BenchArguments& settings) {
  if (!(settings.seconds >= 0) || settings.warmup < 0) {
    stop(INGOT_INVALID_ARGUMENT, "expected --seconds and --warmup to be 0 or more");
  }
  Call call(arguments, /*invents_inputs=*/true);
  for (int repeat = 0; repeat < settings.warmup; ++repeat) call.run_and_wait();
  std::vector<double> samples = time_calls(call, settings.seconds);

  const double rate = samples.size() / std::accumulate(samples.begin(), samples.end(), 0.0);
  const double p50 = 1e3 * percentile(samples, 0.5);
  const double p99 = 1e3 * percentile(samples, 0.99);
  const ingot_session_stats stats = call.session().stats();
  const char* device = call.session().model().device().kind == INGOT_CPU ? "cpu" : "cuda";
  if (settings.as_json) {
    fmt::print(
        R"({{"device": "{}", "calls": {}, "p50_ms": {}, "p99_ms": {}, "calls_per_second": {}, )"
        R"("peak_host_bytes": {}, "weight_bytes": {}, "session_bytes": {}}})"
        "\n",
        device, samples.size(), p50, p99, rate, peak_host_bytes(), stats.weight_bytes,
        stats.session_bytes);
    return;
  }
  fmt::print("{} on {}, {} calls\n", call.method().name, device, samples.size());
  for (size_t index = 0; index < call.inputs().size(); ++index) {
    fmt::print("input        {}: {}\n", call.method().inputs[index].name,
               type_text(call.inputs()[index]));
  }
  fmt::print("p50          {:.4g} ms\np99          {:.4g} ms\n", p50, p99);
  fmt::print("throughput   {:.1f} calls/s\n", rate);
  fmt::print("peak memory  {} in the process; on {}, {} of weights and {} for the session\n",
             bytes_text(peak_host_bytes()), device, bytes_text(stats.weight_bytes),
             bytes_text(stats.session_bytes));
}

class BenchCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> list = call_.declare(/*invents_inputs=*/true);
    list.push_back({"--seconds", &settings_.seconds, "How long to measure; default: 2"});
    list.push_back({"--warmup", &settings_.warmup, "Calls before measuring; default: 5"});
    list.push_back({"--json", &settings_.as_json, "Print JSON"});
    return list;
  }

  int run(const Strings& /*words*/) override {
    bench(call_, settings_);
    return 0;
  }

 private:
  CallArguments call_;
  BenchArguments settings_;
};

}  // namespace

std::unique_ptr<Command> make_bench() {
  return std::make_unique<BenchCommand>();
}

}  // namespace ingot::cli

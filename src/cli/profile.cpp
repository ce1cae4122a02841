#include "cli/call.h"
#include "cli/files.h"
#include "cli/trace.h"

namespace ingot::cli {
namespace {

void print_table(const Trace& trace) {
  const double total = trace.seconds();
  fmt::print("{:>10} {:>6} {:>9} {:>9} {:>8}  step\n", "us", "%", "GFLOP/s", "MB", "GB/s");
  for (const TimedStep& step : trace.steps) {
    const double per_nanosecond = step.seconds > 0 ? 1e-9 / step.seconds : 0;
    fmt::print("{:10.1f} {:6.1f} {:9.1f} {:9.2f} {:8.1f}  {}  {}\n", 1e6 * step.seconds,
               total > 0 ? 100 * step.seconds / total : 0, step.flops * per_nanosecond,
               1e-6 * step.bytes, step.bytes * per_nanosecond, step.tactic, step.modules);
  }
  fmt::print("{:10.1f} in {} steps of {} on {}\n", 1e6 * total, trace.steps.size(), trace.method,
             trace.device);
}

class ProfileCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> list = call_.declare(/*invents_inputs=*/true);
    list.front().help = "An .ingot file, or a trace that was recorded elsewhere";
    list.push_back({"--json", &as_json_, "Print JSON"});
    list.push_back({"--trace", &trace_path_, "Also write a trace, which Perfetto opens", "FILE"});
    return list;
  }

  int run(const Strings& /*words*/) override {
    std::string text;
    if (const InputFile file(call_.model); file.contents().starts_with('{')) {
      text = file.contents();
    } else {
      text = Call(call_, /*invents_inputs=*/true).trace();
    }
    const Trace trace = parse_trace(text, call_.model);
    if (!trace_path_.empty()) write_output("--trace", trace_path_, text, call_.model);
    if (as_json_) {
      fmt::print("{}\n", trace.to_json());
    } else {
      print_table(trace);
    }
    return 0;
  }

 private:
  CallArguments call_;
  bool as_json_ = false;
  std::string trace_path_;
};

}  // namespace

std::unique_ptr<Command> make_profile() {
  return std::make_unique<ProfileCommand>();
}

}  // namespace ingot::cli

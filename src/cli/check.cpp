// The command check: the gate before a rollout.
#include "ingot/check.h"

#include <cmath>
#include <cstdio>

#include "cli/commands.h"
#include "tasks/common/json.h"

namespace ingot::cli {
namespace {

class CheckCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"model", &path_, "An .ingot file", "FILE", /*is_required=*/true},
        {"--device", &load_.device, "cpu, cuda or cuda:N; default: the file's own"},
        {"--threads", &load_.threads, "CPU threads; default: the file's own setting"},
        {"--atol", &atol_, "How far an output may be from the stored one; default: the file's own"},
        {"--require-tests", &requires_tests_, "Fail if the file has no test cases"},
        {"--calls", &calls_, "For memory and latency; default: 1000"},
        {"--sessions", &sessions_, "To run side by side; default: 4"},
        {"--max-p99-ms", &max_p99_ms_, "Fail if the 99th percentile of latency is above this"},
        {"--json", &as_json_, "Print JSON"},
    };
  }

  int run(const Strings& words) override {
    if (calls_ < 1 || sessions_ < 1 || !(max_p99_ms_ >= 0) || atol_ < 0) {
      stop(
          INGOT_INVALID_ARGUMENT,
          "expected --calls and --sessions to be 1 or more, and --atol and --max-p99-ms 0 or more");
    }
    if (const std::optional<Model> model = load(words)) {
      const ingot_check_options options = {sizeof options,
                                           std::isnan(atol_) ? nullptr : &atol_,
                                           requires_tests_ ? 1 : 0,
                                           calls_,
                                           sessions_,
                                           max_p99_ms_};
      const auto receive = [](void* self, const ingot_check_result* result) {
        static_cast<CheckCommand*>(self)->report(*result);
      };
      check(ingot_model_check(model->raw(), &options, receive, this));
    }
    if (as_json_) {
      fmt::print("{{\"passed\": {}, \"checks\": [{}]}}\n", has_passed_, entries_);
    } else {
      fmt::print("{} {}\n", path_,
                 has_passed_ ? "is fit to roll out on this host" : "is NOT fit to roll out");
    }
    return has_passed_ ? 0 : 1;
  }

 private:
  std::optional<Model> load(const Strings& words) {
    load_.never_rebuild = true;
    try {
      Model model(path_, load_);
      const Session session(model);
      const std::string summary = model.device().kind == INGOT_CPU
                                      ? "an engine fits cpu"
                                      : fmt::format("an engine fits cuda:{}", model.device().index);
      report({"engine", "passed", summary.c_str(), "{}"});
      return model;
    } catch (const Error& error) {
      if (error.code() == INGOT_UNSUPPORTED)
        hand_to_python(words, "a model that leaves operators to PyTorch");
      const std::string figures = fmt::format("{{\"code\": {}}}", static_cast<int>(error.code()));
      report({"engine", "failed", error.what(), figures.c_str()});
      return std::nullopt;
    }
  }

  void report(const ingot_check_result& result) {
    has_passed_ &= std::string_view(result.outcome) != "failed";
    entries_ += fmt::format(R"({}{{"name": "{}", "outcome": "{}", "summary": {}, "figures": {}}})",
                            entries_.empty() ? "" : ", ", result.name, result.outcome,
                            tasks::json_quoted(result.summary), result.figures);
    if (!as_json_) fmt::print("{:8} {:12} {}\n", result.outcome, result.name, result.summary);
    std::fflush(stdout);
  }

  std::string path_;
  LoadOptions load_;
  double atol_ = NAN;  // not given
  bool requires_tests_ = false;
  int calls_ = 1000;
  int sessions_ = 4;
  double max_p99_ms_ = 0;
  bool as_json_ = false;

  bool has_passed_ = true;
  std::string entries_;  // JSON
};

}  // namespace

std::unique_ptr<Command> make_check() {
  return std::make_unique<CheckCommand>();
}

}  // namespace ingot::cli

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/call.h"
#include "cli/files.h"
#include "cli/npy.h"
#include "cli/numbers.h"
#include "cli/text.h"

namespace ingot::cli {
namespace {

void print_values(const char* name, const Tensor& tensor) {
  constexpr size_t kShown = 6;
  const size_t count = tensor.element_count();
  std::string values;
  for (size_t index = 0; index < std::min(count, kShown); ++index) {
    const double value = get_element(tensor, index);
    values +=
        is_floating(tensor.dtype()) ? fmt::format(" {:.6g}", value) : fmt::format(" {:.0f}", value);
  }
  fmt::print("{}: {}{}{}{}\n", name, type_text(tensor), count > 0 ? " =" : "", values,
             count > kShown ? " ..." : "");
}

// By softmax, unless the model has done that itself.
void make_probabilities(std::vector<double>& scores) {
  const auto total = [&] { return std::accumulate(scores.begin(), scores.end(), 0.0); };
  const auto [least, most] = std::minmax_element(scores.begin(), scores.end());
  if (*least >= 0 && std::abs(total() - 1) < 1e-2) return;
  const double shift = *most;
  for (double& score : scores) score = std::exp(score - shift);
  const double sum = total();
  for (double& score : scores) score /= sum;
}

void print_top_five(const Tensor& scores, const Strings& labels) {
  const size_t rows = scores.element_count() / labels.size();
  for (size_t row = 0; row < rows; ++row) {
    std::vector<double> values(labels.size());
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = get_element(scores, row * values.size() + i);
    make_probabilities(values);
    if (rows > 1) fmt::print("row {}:\n", row);
    for (size_t place = 0; place < std::min<size_t>(5, labels.size()); ++place) {
      const auto best = std::max_element(values.begin(), values.end());
      if (std::isnan(*best)) break;
      fmt::print("{:7.2f}%  {}\n", 100 * *best, labels[best - values.begin()]);
      *best = -1;
    }
  }
}

bool holds_scores(const Tensor& tensor, const Strings& labels) {
  const Tensor::Shape shape = tensor.shape();
  return is_floating(tensor.dtype()) && !labels.empty() &&
         (shape.size() == 1 || shape.size() == 2) && shape.back() == labels.size();
}

[[noreturn]] void run_with_pytorch(const CallArguments& arguments, const Strings& outputs) {
  Strings words = {"run", arguments.model};
  for (const std::string& input : arguments.inputs) {
    if (!split_name(input).name.empty() || !input.ends_with(".npy")) {
      stop(INGOT_UNSUPPORTED,
           "a model that leaves operators to PyTorch takes .npy files in order, got '{}'", input);
    }
    words.push_back("--input=" + input);
  }
  for (const std::string& output : outputs) words.push_back("--output=" + output);
  if (!arguments.method.empty()) words.push_back("--method=" + arguments.method);
  if (!arguments.device.empty()) words.push_back("--device=" + arguments.device);
  hand_to_python(words, "a model that leaves operators to PyTorch");
}

void run(const CallArguments& arguments, const Strings& outputs) {
  for (const std::string& output : outputs)
    refuse_to_overwrite("--output", output, arguments.model);
  std::optional<Call> call;
  try {
    call.emplace(arguments, /*invents_inputs=*/false);
  } catch (const Error& error) {
    if (error.code() != INGOT_UNSUPPORTED) throw;
    run_with_pytorch(arguments, outputs);
  }
  const std::vector<ingot_tensor_info>& infos = call->method().outputs;
  if (outputs.size() > infos.size()) {
    stop(INGOT_INVALID_ARGUMENT, "method '{}': expected at most {} --output flags, got {}",
         call->method().name, infos.size(), outputs.size());
  }
  const std::optional<std::string_view> labels_asset = call->asset("labels");
  const Strings labels = labels_asset ? parse_labels(*labels_asset) : Strings();

  const std::vector<Tensor> results = call->run();
  for (size_t index = 0; index < outputs.size(); ++index) write_npy(results[index], outputs[index]);
  for (size_t index = 0; index < results.size(); ++index) {
    print_values(infos[index].name, results[index]);
    if (holds_scores(results[index], labels)) print_top_five(results[index], labels);
  }
}

class RunCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> list = call_.declare(/*invents_inputs=*/false);
    list.push_back({"-o,--output", &outputs_, "For each output, in order", "FILE.npy"});
    return list;
  }

  int run(const Strings& /*words*/) override {
    cli::run(call_, outputs_);
    return 0;
  }

 private:
  CallArguments call_;
  Strings outputs_;
};

}  // namespace

std::unique_ptr<Command> make_run() {
  return std::make_unique<RunCommand>();
}

}  // namespace ingot::cli

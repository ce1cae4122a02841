// The command add-test: stores a call and its right answer in a file, for `ingot check`.
#include <cmath>

#include "cli/call.h"
#include "cli/files.h"
#include "cli/npy.h"
#include "cli/numbers.h"
#include "ingot/compiler.h"

namespace ingot::cli {
namespace {

// A float32 reference serves a model whose tensors are half precision.
Tensor read_tensor(const std::string& path, const ingot_tensor_info& info) {
  const InputFile file(path);
  try {
    if (!is_npy(file.contents())) stop(INGOT_BAD_FILE, "expected a .npy file");
    const Tensor tensor = read_npy(file.contents());
    const bool is_rounded =
        tensor.dtype() != info.dtype && is_floating(tensor.dtype()) && is_floating(info.dtype);
    return is_rounded ? converted(tensor, static_cast<ingot_dtype>(info.dtype)) : tensor;
  } catch (const Error& error) {
    stop(error.code(), "'{}': {}", path, error.what());
  }
}

class AddTestCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"model", &path_, "An .ingot file", "FILE", /*is_required=*/true},
        {"-i,--input", &inputs_, "For each input", "[NAME=]FILE.npy"},
        {"--expect", &expected_, "For each output, in order: what PyTorch gives", "FILE.npy"},
        {"--method", &method_, "Default: the first"},
        {"--tolerance", &tolerance_,
         "For max|result - expected| / max|expected|; default: by the model's precision"},
        {"--replace", &replaces_, "Drop the file's earlier test cases"},
        {"-o,--output", &output_, "Default: the file itself", "FILE"},
    };
  }

  int run(const Strings& /*words*/) override {
    if (tolerance_ < 0) stop(INGOT_INVALID_ARGUMENT, "--tolerance: expected 0 or more");
    const Model model(path_, {"none"});
    const size_t index = method_.empty() ? 0 : model.find_method(method_);
    const MethodInfo method = model.method(index);
    if (expected_.size() != method.outputs.size()) {
      stop(INGOT_INVALID_ARGUMENT, "method '{}': expected {} --expect flags, got {}", method.name,
           method.outputs.size(), expected_.size());
    }
    const auto inputs = read_all(match_inputs(method, inputs_, false), method.inputs);
    const auto outputs = read_all(expected_, method.outputs);
    const double tolerance = std::isnan(tolerance_) ? -1 : tolerance_;
    const ingot_test_case test = {index,          inputs.data(),  inputs.size(),
                                  outputs.data(), outputs.size(), tolerance};
    ingot_model* added = nullptr;
    check(ingot_model_add_tests(model.raw(), &test, 1, replaces_ ? 1 : 0, nullptr, &added));
    const Model result(added);
    const std::string& output = output_.empty() ? path_ : output_;
    result.save(output);
    const size_t count = ingot_model_test_count(added);
    fmt::print("{} has {} test case{}\n", output, count, count == 1 ? "" : "s");
    return 0;
  }

 private:
  std::vector<ingot_tensor> read_all(const Strings& paths,
                                     const std::vector<ingot_tensor_info>& infos) {
    std::vector<ingot_tensor> tensors;
    tensors.reserve(paths.size());
    for (size_t index = 0; index < paths.size(); ++index) {
      tensors.push_back(held_.emplace_back(read_tensor(paths[index], infos[index])).raw());
    }
    return tensors;
  }

  std::string path_;
  Strings inputs_;
  Strings expected_;
  std::string method_;
  double tolerance_ = NAN;  // not given
  bool replaces_ = false;
  std::string output_;

  std::vector<Tensor> held_;
};

}  // namespace

std::unique_ptr<Command> make_add_test() {
  return std::make_unique<AddTestCommand>();
}

}  // namespace ingot::cli

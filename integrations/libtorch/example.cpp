// Compiles a TorchScript module from C++, or runs one that holds an engine.
//
//   ingot_torch_example compile model.ts compiled.ts 1 3 224 224
//   ingot_torch_example run compiled.ts 1 3 224 224
//
// `run` gives the module a ramp from -1 to 1 of that shape, and prints its first result.
#include <ATen/ops/linspace.h>
#include <torch/csrc/jit/serialization/import.h>

#include <cstdio>
#include <ingot/torch.hpp>

namespace {

at::Tensor ramp(char** first, char** last) {
  std::vector<int64_t> shape;
  for (; first != last; ++first) shape.push_back(std::stoll(*first));
  return at::linspace(-1, 1, c10::multiply_integers(shape)).reshape(shape);
}

void print(const c10::IValue& result) {
  if (result.isTuple()) return print(result.toTupleRef().elements()[0]);
  const at::Tensor values = result.toTensor().flatten();
  for (int64_t i = 0; i < values.numel(); ++i) std::printf("%.9g\n", values[i].item<double>());
}

}  // namespace

int main(int count, char** arguments) try {
  const std::string command = count > 3 ? arguments[1] : "";
  if (command == "compile") {
    const torch::jit::Module module = torch::jit::load(arguments[2]);
    ingot::libtorch::compile(module, {ramp(arguments + 4, arguments + count)}).save(arguments[3]);
  } else if (command == "run") {
    print(torch::jit::load(arguments[2]).forward({ramp(arguments + 3, arguments + count)}));
  } else {
    std::fputs("usage: compile IN.ts OUT.ts SIZE... | run IN.ts SIZE...\n", stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

// Loads a file and runs it on tensors of ones, on whichever device it was built for.
#include <algorithm>
#include <cstdio>
#include <ingot/ingot.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: run_model MODEL.ingot\n", stderr);
    return 2;
  }
  const ingot::Model model(argv[1]);
  const ingot::MethodInfo method = model.method();
  ingot::Session session(model);

  std::vector<ingot::Tensor> inputs;
  for (const ingot_tensor_info& info : method.inputs) {
    const ingot::Tensor input(INGOT_FLOAT32, {info.opt_shape, info.opt_shape + info.rank});
    std::fill_n(input.data<float>(), input.element_count(), 1.0F);
    inputs.push_back(input.to_device(session));
  }

  const std::vector<ingot::Tensor> outputs = session.run(inputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::vector<float> values = outputs[index].to_vector<float>();
    std::printf("%s:", method.outputs[index].name);
    for (size_t i = 0; i < std::min<size_t>(values.size(), 8); ++i) std::printf(" %g", values[i]);
    std::puts(values.size() > 8 ? " ..." : "");
  }
  return 0;
} catch (const ingot::Error& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

// Compiles a program that calls example::soft_shrink (see converter.py), with no fallback.
//
//   c++ -std=c++17 converter.cpp -lingot_compiler -o converter
//   ./converter denoise.pt2 denoise.ingot
#include <cstdio>
#include <ingot/compiler.hpp>
#include <stdexcept>

namespace {

// x - x.clamp(-threshold, threshold)
void convert_soft_shrink(ingot::Call& call) {
  const ingot_value x = call.argument("x");
  const ingot_value threshold = call.argument("threshold");
  if (threshold.kind != INGOT_VALUE_FLOAT || threshold.real < 0) {
    throw std::invalid_argument("soft_shrink needs a constant threshold of at least zero");
  }
  const ingot_value low = ingot::Call::real(-threshold.real);
  const ingot_value kept =
      call.emit("aten::clamp", {{"self", x}, {"min", low}, {"max", threshold}});
  call.add_result(call.emit("aten::sub", {{"self", x}, {"other", kept}}));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: converter MODEL.pt2 MODEL.ingot");
  ingot::Compiler compiler;
  compiler.add_converter("example::soft_shrink", convert_soft_shrink);
  compiler.set("require_full_compilation", true).add_pt2(argv[1]).build_file(argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

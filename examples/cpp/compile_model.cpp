// Compiles a program saved by torch.export.save, with neither Python nor libtorch.
#include <cstdio>
#include <ingot/compiler.hpp>

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) {
    std::fputs("usage: compile_model MODEL.pt2 MODEL.ingot [cpu|cuda]\n", stderr);
    return 2;
  }
  ingot::Compiler compiler;
  compiler.set("device", argc == 4 ? argv[3] : "cpu").set("require_full_compilation", true);
  compiler.add_pt2(argv[1]).build_file(argv[2]);
  return 0;
} catch (const ingot::Error& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

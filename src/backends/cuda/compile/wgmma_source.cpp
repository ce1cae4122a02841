#include "backends/cuda/compile/wgmma_source.h"

#include <fmt/core.h>

namespace ingot::cuda {

std::string wgmma_function(std::string_view name, const WgmmaShape& shape) {
  const int count = shape.columns / 2;
  std::string registers;
  std::string outputs;
  for (int i = 0; i < count; ++i) {
    registers += fmt::format("{}%{}", i == 0 ? "" : ",", i);
    outputs += fmt::format("{}\"+f\"(sums[{}])", i == 0 ? "" : ", ", i);
  }

  const bool is_tf32 = shape.dtype == DType::kFloat32;
  const char* type = is_tf32 ? "tf32" : shape.dtype == DType::kFloat16 ? "f16" : "bf16";
  const int first_a = count + 2;
  const std::string a = shape.a_in_registers ? fmt::format("{{%{},%{},%{},%{}}}", first_a,
                                                           first_a + 1, first_a + 2, first_a + 3)
                                             : fmt::format("%{}", first_a);
  std::string transposes;
  if (!is_tf32) {
    transposes = fmt::format("{}, {:d}", shape.a_in_registers ? "" : ", 0", shape.b_is_transposed);
  }
  return fmt::format(
      "static __device__ __forceinline__ void {}(float (&sums)[{}], {}, unsigned long long b, "
      "bool add) {{\n"
      "  asm volatile(\"{{ .reg .pred add; setp.ne.b32 add, %{}, 0;\\n\"\n"
      "    \"wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{} {{{}}}, {}, %{}, add, 1, 1{}; }}\"\n"
      "    : {}\n"
      "    : \"l\"(b), \"r\"(int(add)), {});\n"
      "}}\n",
      name, count, shape.a_in_registers ? "const unsigned (&a)[4]" : "unsigned long long a",
      count + 1, shape.columns, is_tf32 ? 8 : 16, type, type, registers, a, count, transposes,
      outputs,
      shape.a_in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))");
}

}  // namespace ingot::cuda

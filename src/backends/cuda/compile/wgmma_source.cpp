#include "backends/cuda/compile/wgmma_source.h"

#include <fmt/core.h>

namespace ingot::cuda {

namespace {

const char* depth_and_types(DType dtype) {
  switch (dtype) {
    case DType::kUInt8: return "k32.s32.u8.s8";
    case DType::kInt8: return "k32.s32.s8.s8";
    case DType::kFloat16: return "k16.f32.f16.f16";
    case DType::kBFloat16: return "k16.f32.bf16.bf16";
    default: return "k8.f32.tf32.tf32";
  }
}

}  // namespace

std::string wgmma_function(std::string_view name, const WgmmaShape& shape) {
  const bool has_floats = is_float(shape.dtype);
  const int count = shape.columns / 2;
  std::string registers;
  std::string outputs;
  for (int i = 0; i < count; ++i) {
    registers += fmt::format("{}%{}", i == 0 ? "" : ",", i);
    outputs += fmt::format("{}\"+{}\"(sums[{}])", i == 0 ? "" : ", ", has_floats ? 'f' : 'r', i);
  }

  const int first_a = count + 2;
  const std::string a = shape.a_in_registers ? fmt::format("{{%{},%{},%{},%{}}}", first_a,
                                                           first_a + 1, first_a + 2, first_a + 3)
                                             : fmt::format("%{}", first_a);
  std::string signs_and_transposes = has_floats ? ", 1, 1" : "";
  if (is_half(shape.dtype)) {
    signs_and_transposes +=
        fmt::format("{}, {:d}", shape.a_in_registers ? "" : ", 0", shape.b_is_transposed);
  }
  return fmt::format(
      "static __device__ __forceinline__ void {}({} (&sums)[{}], {}, unsigned long long b, "
      "bool add) {{\n"
      "  asm volatile(\"{{ .reg .pred add; setp.ne.b32 add, %{}, 0;\\n\"\n"
      "    \"wgmma.mma_async.sync.aligned.m64n{}{} {{{}}}, {}, %{}, add{}; }}\"\n"
      "    : {}\n"
      "    : \"l\"(b), \"r\"(int(add)), {});\n"
      "}}\n",
      name, has_floats ? "float" : "int", count,
      shape.a_in_registers ? "const unsigned (&a)[4]" : "unsigned long long a", count + 1,
      shape.columns, depth_and_types(shape.dtype), registers, a, count, signs_and_transposes,
      outputs,
      shape.a_in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))");
}

}  // namespace ingot::cuda

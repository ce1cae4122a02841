#include "backends/cuda/compile/kernel_source.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cuda/compile/codes.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

bool may_divide_by_zero(const ScalarProgram& program, const ScalarInstr& instr) {
  const bool divides = instr.fn == ScalarFn::kDiv || instr.fn == ScalarFn::kFloorDiv ||
                       instr.fn == ScalarFn::kFmod || instr.fn == ScalarFn::kRemainder;
  if (!divides || is_float(instr.dtype)) return false;
  const ScalarInstr& divisor = program.instrs[instr.operands[1]];
  return divisor.fn != ScalarFn::kConstant || divisor.bits == 0;
}

bool has_half_form(ScalarFn fn) {
  return fn == ScalarFn::kTanh || (fn >= ScalarFn::kSigmoid && fn <= ScalarFn::kHardSwish);
}

std::string literal(const ScalarInstr& instr) {
  const char* type = value_type(instr.dtype);
  const auto bits = static_cast<uint64_t>(instr.bits);
  if (!is_float(instr.dtype)) return fmt::format("static_cast<{}>({:#x}ULL)", type, bits);
  const auto value = std::bit_cast<double>(bits);
  if (std::isfinite(static_cast<float>(value)))
    return fmt::format("static_cast<{}>({:a})", type, value);
  return fmt::format("{}(__longlong_as_double({:#x}ULL))", type, bits);
}

std::string cast(const ScalarProgram& program, const ScalarInstr& instr) {
  std::string value =
      fmt::format("scalar::cast<{}>(v{})", value_type(instr.dtype), instr.operands[0]);
  const bool store_rounds = &instr == &program.instrs.back();
  if (!is_half(instr.dtype) || store_rounds) return value;
  return fmt::format("widen(narrow<{}>({}))", storage_type(instr.dtype), value);
}

// `stored` is the dtype that the program's result ends up in.
std::string call(const ScalarProgram& program, const ScalarInstr& instr, DType stored) {
  const ScalarFnInfo& info = info_of(instr.fn);
  const bool becomes_codes = stored != program.result_dtype();
  // Contracted into a multiply-add, x * x - x * x could be negative.
  if (instr.fn == ScalarFn::kMul && is_float(instr.dtype) && !is_half(instr.dtype) &&
      !becomes_codes) {
    return fmt::format("{}(v{}, v{})", instr.dtype == DType::kFloat64 ? "__dmul_rn" : "__fmul_rn",
                       instr.operands[0], instr.operands[1]);
  }
  const bool becomes_half =
      is_half(stored) && (is_half(instr.dtype) || instr.fn != ScalarFn::kTanh);
  const bool approximates =
      has_half_form(instr.fn) && instr.dtype != DType::kFloat64 && (becomes_codes || becomes_half);
  std::string text = fmt::format("{}::{}(", approximates ? "half_scalar" : "scalar", info.name);
  for (int i = 0; i < info.arity; ++i) {
    if (i > 0) text += ", ";
    text += i == 1 && may_divide_by_zero(program, instr)
                ? fmt::format("scalar::divisor(v{}, error_word)", instr.operands[i])
                : fmt::format("v{}", instr.operands[i]);
  }
  return text + ")";
}

std::string expression(const ScalarProgram& program, const ScalarInstr& instr, DType stored) {
  switch (instr.fn) {
    case ScalarFn::kInput: return fmt::format("in{}", instr.operands[0]);
    case ScalarFn::kConstant: return literal(instr);
    case ScalarFn::kCast: return cast(program, instr);
    default: return call(program, instr, stored);
  }
}

std::string join(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

}  // namespace

const char* storage_type(DType dtype) {
  static constexpr const char* kNames[kDTypeCount] = {
      "bool",  "unsigned char", "signed char", "short", "int",
      "int64", "Half",          "BFloat16",    "float", "double"};
  return kNames[static_cast<int>(dtype)];
}

const char* value_type(DType dtype) {
  return storage_type(compute_type(dtype));
}

bool needs_error_word(const ScalarProgram& program) {
  return std::ranges::any_of(
      program.instrs, [&](const ScalarInstr& instr) { return may_divide_by_zero(program, instr); });
}

std::string result_type(const ScalarProgram& program) {
  const char* type = value_type(program.result_dtype());
  return gives_codes(program) ? fmt::format("Unrounded<{}>", type) : type;
}

std::string scalar_function(std::string_view name, const ScalarProgram& whole) {
  expect(!whole.empty(), "a scalar program with a result");
  const ScalarProgram program = before_rounding(whole).value_or(whole);
  std::vector<std::string> parameters(program.input_count(), "double /* unused */");
  std::string body;
  for (size_t i = 0; i < program.instrs.size(); ++i) {
    const ScalarInstr& instr = program.instrs[i];
    const char* type = value_type(instr.dtype);
    if (instr.fn == ScalarFn::kInput) {
      parameters[instr.operands[0]] = fmt::format("{} in{}", type, instr.operands[0]);
    }
    body += fmt::format("  const {} v{} = {};\n", type, i,
                        expression(program, instr, whole.result_dtype()));
  }
  if (needs_error_word(program)) parameters.emplace_back("unsigned* error_word");
  return fmt::format("static __device__ __forceinline__ {} {}({}) {{\n{}  return {{v{}}};\n}}\n",
                     result_type(whole), name, join(parameters), body, program.instrs.size() - 1);
}

// Not even constants are `__restrict__`: the assembler would sink their loads below the wait.
std::string KernelSource::reads(const TensorRef& tensor) {
  return add(fmt::format("const {}*", storage_type(tensor.dtype)), Reads{tensor});
}

std::string KernelSource::writes(const TensorRef& tensor) {
  return add(fmt::format("{}*", storage_type(tensor.dtype)), Writes{tensor});
}

std::string KernelSource::size(const Size& size) {
  if (size.is_constant()) {
    return size.value() < 0 ? fmt::format("({})", size.value()) : std::to_string(size.value());
  }
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const Size* known = std::get_if<Size>(&arguments_[i]);
    if (known != nullptr && *known == size) return fmt::format("p{}", i);
  }
  return add("int64", size);
}

std::string KernelSource::error_word() {
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (std::holds_alternative<ErrorWord>(arguments_[i])) return fmt::format("p{}", i);
  }
  return add("unsigned*", ErrorWord{});
}

std::string KernelSource::tensor_map(TensorMap map) {
  return fmt::format("(&{})", add("const __grid_constant__ TensorMap", std::move(map)));
}

std::string KernelSource::add(std::string_view type, Argument argument) {
  std::string name = fmt::format("p{}", arguments_.size());
  parameters_.push_back(fmt::format("{} {}", type, name));
  arguments_.push_back(std::move(argument));
  return name;
}

Launch KernelSource::finish(std::string_view preamble, std::string_view body, int threads,
                            int min_blocks_per_multiprocessor) const {
  Launch launch;
  launch.source = fmt::format(
      "#include \"scalar.cuh\"\n{}\n"
      "extern \"C\" __global__ void __launch_bounds__({}, {}) ingot_kernel({}) {{\n{}\n}}\n",
      preamble, threads, min_blocks_per_multiprocessor, join(parameters_), body);
  launch.threads = threads;
  launch.arguments = arguments_;
  return launch;
}

}  // namespace ingot::cuda

#include "backends/cuda/compile/gemm/gemm_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/compile/plain/kernel_writer.h"

namespace ingot::cuda::gemm {
namespace {

enum class Varies : uint8_t { kByRow, kByColumn, kByElement };

Varies variation_of(const TensorRef& input) {
  if (input.stride(-1) == 0) return Varies::kByRow;
  for (int axis = 0; axis + 1 < input.rank(); ++axis) {
    if (input.size(axis) != 1 && input.stride(axis) != 0) return Varies::kByElement;
  }
  return input.is_constant() ? Varies::kByColumn : Varies::kByElement;
}

bool moves_as_octets(const TensorRef& tensor) {
  return tensor.stride(-1) == 1 && is_multiple_of(tensor.size(-1), 8) && tensor.is_aligned(8);
}

// "<as one>(address, stride, count", for load_octet and store_octet.
std::string octet_arguments(KernelSource& source, const TensorRef& tensor, const std::string& data,
                            std::string_view row) {
  return fmt::format("<{0}>({1} + {2} + int64(column) * {3}, {3}, count", moves_as_octets(tensor),
                     data, flat_offset(source, tensor, tensor.rank() - 1, row),
                     source.size(tensor.stride(-1)));
}

// One of the structs that an epilogue's inputs are loaded into.
struct InputGroup {
  std::string members;
  std::string loads;

  void add(const std::string& member, const std::string& load) {
    members += member + "; ";
    loads += load + ", ";
  }

  std::string loader(std::string_view parameters) const {
    return fmt::format("[=]({}) {{ struct Inputs {{ {}}}; return Inputs{{{}}}; }}", parameters,
                       members, loads);
  }
};

}  // namespace

std::string flat_offset(KernelSource& source, const TensorRef& tensor, int axes,
                        std::string_view index) {
  const std::vector<Run> runs = runs_of(tensor, axes_between(0, axes));
  std::string sum = "0";
  Size inner = 1;
  for (size_t place = runs.size(); place-- > 0;) {
    const auto& [count, stride] = runs[place];
    if (stride != 0) {
      const std::string wrap = place > 0 ? fmt::format(" % unsigned({})", source.size(count)) : "";
      sum += fmt::format(" + unsigned({}) / unsigned({}){} * int64({})", index, source.size(inner),
                         wrap, source.size(stride));
    }
    inner = inner * count;
  }
  return "(" + sum + ")";
}

std::string window_struct(const Problem& problem) {
  if (!problem.window) return "";
  const Window& w = *problem.window;
  return fmt::format(
      "struct Window {{\n  static constexpr int kHeight = {}, kWidth = {}, kStrideY = {}, "
      "kStrideX = {}, kDilationY = {}, kDilationX = {}, kPadY = {}, kPadX = {};\n}};\n",
      w.size[0], w.size[1], w.stride[0], w.stride[1], w.dilation[0], w.dilation[1], w.pad[0],
      w.pad[1]);
}

std::string epilogue_function(const Problem& problem) {
  return "#include \"gemm/moments.cuh\"\n" + scalar_function("scalar_epilogue", problem.epilogue);
}

std::string epilogue_statements(KernelSource& source, const Problem& problem) {
  InputGroup by_row;
  InputGroup by_column;
  InputGroup by_element;
  std::string arguments = "sums[i]";
  for (size_t i = 0; i < problem.epilogue_inputs.size(); ++i) {
    const TensorRef& input = problem.epilogue_inputs[i];
    const char* type = storage_type(input.dtype);
    const std::string data = source.reads(input);
    const Varies varies = variation_of(input);
    if (varies == Varies::kByRow) {
      by_row.add(fmt::format("{} in{}", type, i),
                 fmt::format("{}[{}]", data, flat_offset(source, input, input.rank() - 1, "row")));
      arguments += fmt::format(", widen(by_row.in{})", i);
      continue;
    }
    const bool is_column = varies == Varies::kByColumn;
    (is_column ? by_column : by_element)
        .add(fmt::format("Octet<{}> in{}", type, i),
             fmt::format("load_octet{})", octet_arguments(source, input, data, "row")));
    arguments += fmt::format(", {}.in{}[i]", is_column ? "by_column" : "by_element", i);
  }
  if (const std::optional<TensorRef>& moments = problem.read_moments) {
    by_row.add("float2 moments",
               fmt::format("load_moments<{}>({}, {}, row)", moments->size(0).value(),
                           source.reads(*moments), source.size(moments->size(1))));
    arguments += ", by_row.moments.x, by_row.moments.y";
  }
  if (needs_error_word(problem.epilogue)) arguments += ", " + source.error_word();

  const TensorRef& result = problem.result;
  std::string stores = fmt::format("store_octet{}, values);",
                                   octet_arguments(source, result, source.writes(result), "row"));
  if (const std::optional<TensorRef>& moments = problem.written_moments) {
    stores += fmt::format("\n      store_moments<{}>({}, {}, row, column, count, values);",
                          storage_type(result.dtype), source.writes(*moments),
                          source.size(moments->size(1)));
  }
  return fmt::format(
      "  const auto epilogue = make_epilogue({},\n    {},\n    {},\n    {},\n"
      "    [=](int row, int column, int count, const float (&sums)[8], const auto& by_row,\n"
      "        const auto& by_column, const auto& by_element) {{\n"
      "      {} values[8];\n"
      "      #pragma unroll\n"
      "      for (int i = 0; i < 8; ++i) values[i] = scalar_epilogue({});\n"
      "      {}\n"
      "    }});\n",
      source.size(result.size(-1)), by_row.loader("int row"),
      by_column.loader("int column, int count"),
      by_element.loader("int row, int column, int count"), value_type(result.dtype), arguments,
      stores);
}

int octets_ahead(const Problem& problem, int rows, int octets, int spare_registers) {
  int registers = 0;
  for (const TensorRef& input : problem.epilogue_inputs) {
    const int per_octet = moves_as_octets(input) ? 2 * size_of(input.dtype) : 8;
    const Varies varies = variation_of(input);
    if (varies != Varies::kByRow) registers += per_octet * (varies == Varies::kByColumn ? 1 : rows);
  }
  return std::clamp(spare_registers / std::max(registers, 1), 1, octets);
}

double epilogue_instructions(const Problem& problem) {
  const std::vector<ScalarInstr>& instrs = problem.epilogue.instrs;
  double count = (moves_as_octets(problem.result) ? 1 : 4) + (problem.written_moments ? 4 : 0);
  std::vector<bool> is_per_element;  // the rest is worked out once for a row
  for (const ScalarInstr& instr : instrs) {
    bool varies =
        instr.fn == ScalarFn::kInput && instr.operands[0] <= problem.epilogue_inputs.size();
    for (int i = 0; i < info_of(instr.fn).arity; ++i) varies |= is_per_element[instr.operands[i]];
    is_per_element.push_back(varies);
    const bool is_transcendental = instr.fn >= ScalarFn::kSqrt && instr.fn <= ScalarFn::kGeluTanh &&
                                   instr.fn != ScalarFn::kRelu;
    if (varies && instr.fn != ScalarFn::kCast) count += is_transcendental ? 8 : 0.7;
  }
  return count;
}

}  // namespace ingot::cuda::gemm

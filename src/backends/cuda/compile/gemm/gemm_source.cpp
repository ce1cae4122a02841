#include "backends/cuda/compile/gemm/gemm_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/compile/codes.h"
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

bool moves_as_strips(const TensorRef& tensor, int strip) {
  return tensor.stride(-1) == 1 && is_multiple_of(tensor.size(-1), strip) &&
         tensor.is_aligned(strip);
}

// "<strip, as one>(address, stride, count", for load_strip and store_strip.
std::string strip_arguments(KernelSource& source, const TensorRef& tensor, const std::string& data,
                            int strip) {
  return fmt::format("<{0}, {1}>({2} + {3} + int64(column) * {4}, {4}, count", strip,
                     moves_as_strips(tensor, strip), data,
                     flat_offset(source, tensor, tensor.rank() - 1, "row"),
                     source.size(tensor.stride(-1)));
}

// Whether the epilogue's input is 8-bit codes that it only turns into floats.
bool is_read_as_float(const Problem& problem, size_t input) {
  const TensorRef& tensor = problem.epilogue_inputs[input];
  const bool holds_codes = is_integer(tensor.dtype) && size_of(tensor.dtype) == 1;
  if (!holds_codes || variation_of(tensor) == Varies::kByRow) return false;

  const std::vector<ScalarInstr>& instrs = problem.epilogue.instrs;
  const auto is_the_input = [&](size_t index) {
    return instrs[index].fn == ScalarFn::kInput && instrs[index].operands[0] == input + 1;
  };
  const auto needs_an_integer = [&](const ScalarInstr& instr) {
    if (instr.fn == ScalarFn::kCast && is_float(instr.dtype)) return false;
    return std::any_of(instr.operands, instr.operands + info_of(instr.fn).arity, is_the_input);
  };
  return !is_the_input(instrs.size() - 1) && std::ranges::none_of(instrs, needs_an_integer);
}

// What a thread needs for one strip of the epilogue's inputs.
struct InputRegisters {
  InputRegisters(const Problem& problem, int strip, int blocks) {
    for (const TensorRef& input : problem.epilogue_inputs) {
      const int each = moves_as_strips(input, strip) ? strip * size_of(input.dtype) / 4 : strip;
      const Varies varies = variation_of(input);
      if (varies == Varies::kByColumn) by_column += each;
      if (varies == Varies::kByElement) by_element += 2 * blocks * each;
    }
  }

  int by_column = 0;
  int by_element = 0;
};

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

int input_registers(const Problem& problem, int strip, int blocks) {
  const InputRegisters registers(problem, strip, blocks);
  return registers.by_column + registers.by_element;
}

int strip_width(const Problem& problem, int blocks, int columns, int spare_registers) {
  constexpr int kWide = 16;
  constexpr int kMostForColumns = 48;  // more would leave no room to load the next strip's early
  const bool is_possible = size_of(problem.result.dtype) == 1 && columns % (4 * kWide) == 0 &&
                           is_multiple_of(problem.columns(), 4 * kWide) &&
                           moves_as_strips(problem.result, kWide);
  const bool fits = input_registers(problem, kWide, blocks) <= spare_registers &&
                    InputRegisters(problem, kWide, blocks).by_column <= kMostForColumns;
  return is_possible && fits ? kWide : 8;
}

std::string epilogue_function(const Problem& problem) {
  ScalarProgram program = problem.epilogue;
  for (ScalarInstr& instr : program.instrs) {
    const size_t number = instr.operands[0];
    if (instr.fn == ScalarFn::kInput && number >= 1 && number <= problem.epilogue_inputs.size() &&
        is_read_as_float(problem, number - 1)) {
      instr.dtype = DType::kFloat32;
    }
  }
  return "#include \"gemm/moments.cuh\"\n" + scalar_function("scalar_epilogue", program);
}

std::string epilogue_statements(KernelSource& source, const Problem& problem, int strip) {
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
        .add(fmt::format("Strip<{}, {}> in{}", type, strip, i),
             fmt::format("load_strip{})", strip_arguments(source, input, data, strip)));
    arguments += fmt::format(", {}.in{}{}", is_column ? "by_column" : "by_element", i,
                             is_read_as_float(problem, i) ? ".as_float(i)" : "[i]");
  }
  if (const std::optional<TensorRef>& moments = problem.read_moments) {
    by_row.add("float2 moments",
               fmt::format("load_moments<{}>({}, {}, row)", moments->size(0).value(),
                           source.reads(*moments), source.size(moments->size(1))));
    arguments += ", by_row.moments.x, by_row.moments.y";
  }
  if (needs_error_word(problem.epilogue)) arguments += ", " + source.error_word();

  const TensorRef& result = problem.result;
  std::string stores = fmt::format("store_strip{}, values);",
                                   strip_arguments(source, result, source.writes(result), strip));
  if (const std::optional<TensorRef>& moments = problem.written_moments) {
    stores += fmt::format("\n      store_moments<{}>({}, {}, row, column, count, values);",
                          storage_type(result.dtype), source.writes(*moments),
                          source.size(moments->size(1)));
  }
  return fmt::format(
      "  const auto epilogue = make_epilogue({},\n    {},\n    {},\n    {},\n"
      "    [=](int row, int column, int count, const auto& sums, const auto& by_row,\n"
      "        const auto& by_column, const auto& by_element) {{\n"
      "      {} values[{}];\n"
      "      #pragma unroll\n"
      "      for (int i = 0; i < {}; ++i) values[i] = scalar_epilogue({});\n"
      "      {}\n"
      "    }});\n",
      source.size(result.size(-1)), by_row.loader("int row"),
      by_column.loader("int column, int count"),
      by_element.loader("int row, int column, int count"), result_type(problem.epilogue), strip,
      strip, arguments, stores);
}

std::string writer_constants(const Problem& problem, int strip, int blocks, int columns,
                             int spare_registers) {
  const InputRegisters registers(problem, strip, blocks);
  const int by_column = registers.by_column;
  const int by_element = registers.by_element;
  const auto fitting = [&](int room, int each) {
    return std::clamp(room / std::max(each, 1), 1, columns / (4 * strip));
  };
  int elements_ahead = fitting(spare_registers, by_column + by_element);
  int columns_ahead = elements_ahead;
  if (!is_float(problem.dtype())) {
    // Scales and biases are wide, and near by. What comes from afar goes first.
    elements_ahead = fitting(spare_registers - by_column, by_element);
    columns_ahead = fitting(spare_registers - elements_ahead * by_element, by_column);
  }
  return fmt::format(
      "  static constexpr int kStrip = {}, kColumnsAhead = {}, kElementsAhead = {};\n", strip,
      columns_ahead, elements_ahead);
}

double epilogue_instructions(const Problem& problem) {
  const std::vector<ScalarInstr> instrs =
      before_rounding(problem.epilogue).value_or(problem.epilogue).instrs;
  double count = (moves_as_strips(problem.result, 8) ? 1 : 4) + (problem.written_moments ? 4 : 0);
  std::vector<bool> is_per_element;  // the rest is worked out once for a row
  for (const ScalarInstr& instr : instrs) {
    bool varies =
        instr.fn == ScalarFn::kInput && instr.operands[0] <= problem.epilogue_inputs.size();
    for (int i = 0; i < info_of(instr.fn).arity; ++i) varies |= is_per_element[instr.operands[i]];
    is_per_element.push_back(varies);
    const bool is_transcendental = instr.fn >= ScalarFn::kSqrt && instr.fn <= ScalarFn::kGeluTanh &&
                                   instr.fn != ScalarFn::kRelu;
    const bool is_free = instr.fn == ScalarFn::kCast && is_float(instrs[instr.operands[0]].dtype);
    if (varies && !is_free) count += is_transcendental ? 8 : 0.7;
  }
  return count;
}

}  // namespace ingot::cuda::gemm

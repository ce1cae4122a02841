#include "backends/cuda/compile/plain/kernel_writer.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ingot::cuda {
namespace {

// Leaves room for the indices of threads that are past the end.
constexpr int64_t kMostForNarrowIndex = int64_t{1} << 30;

}  // namespace

Ints axes_between(int first, int end) {
  Ints axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Indexing each_alone(const Ints& axes) {
  Indexing indexing;
  for (const int64_t axis : axes) indexing.push_back({axis});
  return indexing;
}

Ints ordered_as_in(const TensorRef& tensor, const Ints& axes) {
  // Axes of size one go first, so that the last is one that vectors can run along.
  Ints order;
  for (const bool wants_single : {true, false}) {
    for (const int64_t axis : tensor.order()) {
      const bool is_single = tensor.shape[axis] == 1;
      if (is_single == wants_single && std::ranges::count(axes, axis) != 0) order.push_back(axis);
    }
  }
  return order;
}

Size count_over(const TensorRef& tensor, const Ints& axes) {
  Size count = 1;
  for (const int64_t axis : axes) count = count * tensor.shape[axis];
  return count;
}

bool is_packed(const TensorRef& tensor, const Indexing& indexing, int width) {
  if (width == 1 || indexing.back() == kRawOffset) return false;
  const std::vector<Run> runs = runs_of(tensor, indexing.back());
  if (runs.empty() || runs.back().stride != 1 || !is_multiple_of(runs.back().size, width)) {
    return false;
  }
  const int alignment = std::min(width, 16 / size_of(tensor.dtype));
  const auto is_aligned = [&](const Size& size) { return is_multiple_of(size, alignment); };
  if (!is_aligned(tensor.offset)) return false;
  if (!std::all_of(runs.begin(), runs.end() - 1,
                   [&](const Run& r) { return is_aligned(r.stride); })) {
    return false;
  }
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const bool is_in_last = std::ranges::count(indexing.back(), axis) != 0;
    if (!is_in_last && tensor.size(axis) != 1 && !is_aligned(tensor.stride(axis))) return false;
  }
  return true;
}

int vector_width(const Size& count, DType dtype, int bytes) {
  int width = std::clamp(bytes / size_of(dtype), 1, 8);
  while (width > 1 && !is_multiple_of(count, width)) width /= 2;
  return width;
}

int power_of_two_between(int64_t wanted, int least, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted, least, most)));
}

std::string double_literal(double value) {
  if (std::isfinite(value)) return fmt::format("{:a}", value);
  return fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<uint64_t>(value));
}

Epilogue Epilogue::of(const Operation& operation) {
  if (operation.program.empty()) return {};
  Epilogue epilogue = {operation.program, {TensorRef{}}, 0};
  epilogue.inputs.insert(epilogue.inputs.end(),
                         operation.inputs.begin() + operation.own_input_count(),
                         operation.inputs.end());
  return epilogue;
}

void KernelWriter::must_hold(const Size& size) {
  needs_wide_index_ = needs_wide_index_ || size.range().max > kMostForNarrowIndex;
}

std::string KernelWriter::index(const Size& size) {
  must_hold(size);
  return fmt::format("Index({})", source_.size(size));
}

std::string KernelWriter::offset(const std::string& flat, const std::vector<Run>& runs) {
  std::string text;
  Size inner = 1;
  for (size_t i = runs.size(); i-- > 0; inner = inner * runs[i].size) {
    if (runs[i].stride == 0) continue;
    std::string digit = inner == 1 ? flat : fmt::format("quotient({}, {})", flat, index(inner));
    if (i > 0) digit = fmt::format("modulo({}, {})", digit, index(runs[i].size));
    text += fmt::format(" + {} * {}", digit, index(runs[i].stride));
  }
  return text;
}

void KernelWriter::define(std::string_view name, const std::string& pointer,
                          const TensorRef& tensor, const Indexing& indexing, int width) {
  must_hold(tensor.extent());
  std::string parameters;
  std::string sum = "0";
  for (size_t i = 0; i < indexing.size(); ++i) {
    const std::string flat = fmt::format("i{}", i);
    parameters += ", Index " + flat;
    if (indexing[i] == kRawOffset) {
      sum += " + " + flat;
      continue;
    }
    const std::vector<Run> runs = runs_of(tensor, indexing[i]);
    if (i + 1 < indexing.size() || runs.empty()) {
      sum += offset(flat, runs);
    } else if (is_multiple_of(runs.back().size, width)) {
      sum += fmt::format("{} + lane * {}", offset(flat, runs), index(runs.back().stride));
    } else {
      sum += offset("(" + flat + " + lane)", runs);
    }
  }
  line("const auto {} = tensor<{}, {}, {}>([=](int lane{}) {{ return {} + ({}); }});", name,
       storage_type(tensor.dtype), width, is_packed(tensor, indexing, width), parameters, pointer,
       sum);
}

void KernelWriter::reads(std::string_view name, const TensorRef& tensor, const Indexing& indexing,
                         int width) {
  define(name, source_.reads(tensor), tensor, indexing, width);
}

void KernelWriter::writes(std::string_view name, const TensorRef& tensor, const Indexing& indexing,
                          int width) {
  define(name, source_.writes(tensor), tensor, indexing, width);
}

void KernelWriter::output(std::string_view name, const TensorRef& tensor, const Indexing& indexing,
                          int width, const Epilogue& epilogue) {
  writes(fmt::format("{}_target", name), tensor, indexing, width);
  this->epilogue(fmt::format("{}_epilogue", name), indexing, width, epilogue);
  line("const auto {0} = output({0}_target, {0}_epilogue);", name);
}

void KernelWriter::epilogue(std::string_view name, const Indexing& indexing, int width,
                            const Epilogue& epilogue) {
  std::string members;
  std::string loads;
  std::string arguments;
  for (int i = 0; i < epilogue.program.input_count(); ++i) {
    if (i > 0) arguments += ", ";
    if (i == epilogue.own_input) {
      arguments += "own";
      continue;
    }
    const std::string operand = fmt::format("{}_in{}", name, i);
    reads(operand, epilogue.inputs.at(i), indexing, width);
    members += fmt::format("decltype({})::Stored in{}; ", operand, i);
    loads += operand + ".load(i...), ";
    arguments += fmt::format("operands.in{}[lane]", i);
  }
  if (needs_error_word(epilogue.program)) {
    arguments += (arguments.empty() ? "" : ", ") + error_word();
  }
  std::string result = "own";
  if (!epilogue.program.empty()) {
    functions_ += scalar_function(fmt::format("{}_function", name), epilogue.program);
    result = fmt::format("{}_function({})", name, arguments);
  }
  line("struct {}_Operands {{ {}}};", name, members);
  line("const auto {0} = epilogue<{0}_Operands>(", name);
  line("    [=](auto... i) {{ return {}_Operands{{{}}}; }},", name, loads);
  line("    [=](auto own, const {}_Operands& operands, int lane) {{ return {}; }});", name, result);
}

Launch KernelWriter::finish(const Size& blocks, int threads, int min_blocks_per_multiprocessor) {
  must_hold(blocks * threads);
  const std::string preamble =
      fmt::format("using Index = {};\n#include \"{}\"\n{}", needs_wide_index_ ? "int64" : "int",
                  header_, functions_);
  Launch launch = source_.finish(preamble, body_, threads, min_blocks_per_multiprocessor);
  launch.grid[0] = blocks;
  return launch;
}

}  // namespace ingot::cuda

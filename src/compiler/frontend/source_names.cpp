#include "compiler/frontend/source_names.h"

#include <algorithm>

#include "compiler/error.h"

namespace ingot::frontend {
namespace {

constexpr std::string_view kOperatorPrefix = "torch.ops.";

// Removes and returns what comes before `separator`, or all of `text`.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const size_t end = std::min(text.find(separator), text.size());
  const std::string_view head = text.substr(0, end);
  text.remove_prefix(std::min(end + separator.size(), text.size()));
  return head;
}

}  // namespace

const TensorMeta& SourceGraph::meta(const std::string& name) const {
  const auto found = tensors.find(name);
  if (found == tensors.end()) raise(INGOT_BAD_FILE, "the program gives no type for {}", name);
  return found->second;
}

SourceDType dtype_numbered(int number) {
  switch (number) {
    case 1: return {DType::kUInt8};
    case 2: return {DType::kInt8};
    case 3: return {DType::kInt16};
    case 4: return {DType::kInt32};
    case 5: return {DType::kInt64};
    case 6: return {DType::kFloat16};
    case 7: return {DType::kFloat32};
    case 8: return {DType::kFloat64};
    case 9: return {DType::kFloat16, "complex32", true};
    case 10: return {DType::kFloat32, "complex64", true};
    case 11: return {DType::kFloat64, "complex128", true};
    case 12: return {DType::kBool};
    case 13: return {DType::kBFloat16};
    case 28: return {DType::kInt16, "uint16"};
    case 29: return {DType::kInt8, "float8_e4m3fn"};
    case 30: return {DType::kInt8, "float8_e5m2"};
    case 31: return {DType::kInt8, "float8_e4m3fnuz"};
    case 32: return {DType::kInt8, "float8_e5m2fnuz"};
    case 33: return {DType::kInt8, "float8_e8m0fnu"};
    case 34: return {DType::kInt32, "uint32"};
    case 35: return {DType::kInt64, "uint64"};
    default:
      refuse("the program uses PyTorch's dtype number {}, which Ingot does not know", number);
  }
}

std::string_view layout_numbered(int number) {
  constexpr std::string_view kNames[] = {"unknown",    "sparse_coo", "sparse_csr", "sparse_csc",
                                         "sparse_bsr", "sparse_bsc", "_mkldnn",    "strided"};
  return kNames[number > 0 && number < std::ssize(kNames) ? number : 0];
}

std::string_view memory_format_numbered(int number) {
  constexpr std::string_view kNames[] = {"unknown", "contiguous_format", "channels_last",
                                         "channels_last_3d", "preserve_format"};
  return kNames[number > 0 && number < std::ssize(kNames) ? number : 0];
}

std::string operator_name(std::string_view target) {
  if (target.starts_with(kOperatorPrefix)) target.remove_prefix(kOperatorPrefix.size());
  return std::string(target);
}

std::string operator_family(std::string_view target) {
  std::string name = operator_name(target);
  if (!target.starts_with(kOperatorPrefix)) return name;
  return name.substr(0, name.find('.', name.find('.') + 1));
}

std::vector<ModuleFrame> parse_module_stack(std::string_view stack) {
  std::vector<ModuleFrame> frames;
  while (!stack.empty()) {
    std::string_view frame = take_until(stack, ";");  // key,path,type
    take_until(frame, ",");
    const size_t comma = frame.rfind(',');
    if (comma == std::string_view::npos) continue;
    frames.push_back({std::string(frame.substr(0, comma)), std::string(frame.substr(comma + 1))});
  }
  return frames;
}

std::string source_line(std::string_view stack_trace) {
  std::string best;
  bool best_is_users = false;
  take_until(stack_trace, "File \"");
  while (!stack_trace.empty()) {
    std::string_view frame = take_until(stack_trace, "File \"");
    const std::string_view file = take_until(frame, "\", line ");
    const std::string_view line = frame.substr(0, frame.find_first_not_of("0123456789"));
    const bool is_users = file.find("/torch/") == std::string_view::npos;
    if (line.empty() || (best_is_users && !is_users)) continue;
    best = fmt::format("{}:{}", file, line);
    best_is_users = is_users;
  }
  return best;
}

}  // namespace ingot::frontend

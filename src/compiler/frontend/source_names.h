// The export schema's enumerations and string formats.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/frontend/source.h"

namespace ingot::frontend {

SourceDType dtype_numbered(int number);
std::string_view layout_numbered(int number);
std::string_view memory_format_numbered(int number);

// "torch.ops.aten.add_.Tensor" has the name "aten.add_.Tensor" and the family "aten.add_".
std::string operator_name(std::string_view target);
std::string operator_family(std::string_view target);

std::vector<ModuleFrame> parse_module_stack(std::string_view stack);
// "file:line" of the innermost frame, preferring the model's own code to PyTorch's.
std::string source_line(std::string_view stack_trace);

}  // namespace ingot::frontend

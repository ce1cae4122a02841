// Converters that users add through the C interface.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ingot/compiler.h"

namespace ingot::frontend {

class Call;
struct Operand;
struct SourceNode;

struct CustomConverter {
  ingot_converter callback = nullptr;
  void* user = nullptr;

  std::vector<Operand> convert(Call& call, const SourceNode& node) const;
};

using CustomConverters = std::map<std::string, CustomConverter>;  // by operator, as "my.op"

}  // namespace ingot::frontend

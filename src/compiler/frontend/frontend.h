// From exported PyTorch programs to the IR.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/convert/custom.h"
#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace ingot {

struct SourceProgram;  // a graph of ATen calls, with its weights

// `json`, if given, receives the text that the program was read from.
std::shared_ptr<SourceProgram> read_pt2(const std::string& path, std::string* json = nullptr);
std::shared_ptr<SourceProgram> read_program_json(std::string_view json,
                                                 std::map<std::string, ConstantPtr> weights);

// Refuses a range that the export does not cover.
void set_input_range(SourceProgram& source, const std::string& input, const Ints& min_shape,
                     const Ints& opt_shape, const Ints& max_shape);

struct SourceVariant {
  std::string method;
  std::shared_ptr<SourceProgram> source;
};

struct Conversion {
  Program program;
  std::string report;  // JSON: for each method its segments, and each fallback with its reason
  // Assets that the file should hold, such as how each method's arguments and results nest.
  std::map<std::string, std::string> assets;
};

// What has no converter, or is left to PyTorch by the options, becomes a host call.
Conversion convert(const std::vector<SourceVariant>& variants, const CompileOptions& options,
                   const frontend::CustomConverters& converters = {});

}  // namespace ingot

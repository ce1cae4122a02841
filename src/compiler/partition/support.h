// The one support query: whether a call goes to its converter, and if not, why.
#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "compiler/convert/custom.h"
#include "compiler/convert/table.h"
#include "compiler/frontend/source.h"
#include "compiler/options.h"

namespace ingot::frontend {

struct Fallback {
  std::string reason;
  bool is_requested = false;  // by an option
};

// Where one call of the source program runs.
struct Placement {
  const SourceNode* node = nullptr;
  std::optional<Fallback> fallback;
};

// "aten::add.Tensor" and "torch.ops.aten.add.Tensor" are both "aten.add.Tensor".
std::string normal_operator(const std::string& written);

ConverterMatch find_converter(const SourceGraph& graph, const SourceNode& node);

// Why the converter cannot even be tried. One that is tried may still refuse, with its own reason.
std::optional<Fallback> find_obstacle(const SourceGraph& graph, const SourceNode& node,
                                      const Converter* converter);

// What the options leave to PyTorch, and what the user converts.
class Requests {
 public:
  Requests(const CompileOptions& options, CustomConverters converters);

  const CustomConverter* converter_for(const SourceNode& node) const;
  std::optional<Fallback> find(const SourceNode& node);
  // Also leaves to PyTorch each compiled run of calls that is shorter than min_block_size, unless
  // nothing falls back. Gives whether there was one.
  bool add_short_segments(const std::vector<Placement>& placements);
  // A warning for each name that has matched nothing.
  std::vector<std::string> unmatched() const;

 private:
  struct Pattern {
    std::string written;
    std::string normal;
    bool has_matched = false;
  };

  std::vector<Pattern> operators_;
  std::vector<Pattern> modules_;
  CustomConverters converters_;
  int min_block_size_;
  std::unordered_set<const SourceNode*> in_short_segments_;
};

}  // namespace ingot::frontend

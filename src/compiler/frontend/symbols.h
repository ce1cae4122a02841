// Connects the export's symbols to the IR's, for one variant of a method.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "compiler/frontend/source.h"

namespace ingot::frontend {

class Symbols {
 public:
  explicit Symbols(const SourceProgram& source);

  // Nothing if it uses a symbol that no step has defined yet, or if `Size` cannot express it.
  std::optional<Size> find(const SourceSize& recorded);
  // If `recorded` is a symbol that has no meaning yet, it means `size` from now on.
  void bind_if_new(const SourceSize& recorded, const Size& size);

  // A new symbol for a size that depends on data.
  Size define(Range range, int64_t hint);
  // The same, within what the export recorded about it.
  Size define_for(const SourceSize& recorded, Range range);

  bool depends_on_data(const Size& size) const;
  // The value that it had when the program was exported; a guess if it depends on data.
  int64_t example(const Size& size) const;
  int64_t example(const SourceSize& recorded);

 private:
  const SourceProgram* source_;
  std::map<std::string, Size> meanings_;
  std::unordered_map<std::string, Size> parsed_;
  int defined_count_ = 0;
};

}  // namespace ingot::frontend

#pragma once

#include <string>
#include <string_view>

#include "ingot/ingot.hpp"
#include "runtime/file.h"

namespace ingot::cli {

class InputFile {
 public:
  explicit InputFile(const std::string& path) { check(file_.open(path.c_str()).to_c()); }

  std::string_view contents() const {
    return {reinterpret_cast<const char*>(file_.bytes().data()), file_.bytes().size()};
  }

 private:
  MappedFile file_;
};

// `flag` is the one that named the output.
void refuse_to_overwrite(const char* flag, const std::string& output, const std::string& source);
void write_output(const char* flag, const std::string& path, std::string_view text,
                  const std::string& source);

}  // namespace ingot::cli

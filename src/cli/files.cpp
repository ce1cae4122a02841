#include "cli/files.h"

#include <sys/stat.h>

#include "cli/commands.h"

namespace ingot::cli {

void refuse_to_overwrite(const char* flag, const std::string& output, const std::string& source) {
  struct stat first = {};
  struct stat second = {};
  if (stat(output.c_str(), &first) == 0 && stat(source.c_str(), &second) == 0 &&
      first.st_dev == second.st_dev && first.st_ino == second.st_ino) {
    stop(INGOT_INVALID_ARGUMENT, "{}: '{}' is the source, which would be lost", flag, output);
  }
}

void write_output(const char* flag, const std::string& path, std::string_view text,
                  const std::string& source) {
  refuse_to_overwrite(flag, path, source);
  check(save_file(std::as_bytes(std::span(text)), path.c_str()).to_c());
}

}  // namespace ingot::cli

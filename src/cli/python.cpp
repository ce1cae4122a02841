#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "cli/commands.h"

namespace ingot::cli {
namespace {

// The one that the program was installed beside has the package, whether or not it is active.
std::string find_python() {
  const char* chosen = std::getenv("INGOT_PYTHON");
  if (chosen != nullptr && chosen[0] != '\0') return chosen;
  char own_path[4096] = {};
  if (readlink("/proc/self/exe", own_path, sizeof own_path - 1) > 0) {
    const std::string_view path = own_path;
    std::string beside = fmt::format("{}/python3", path.substr(0, path.rfind('/')));
    if (access(beside.c_str(), X_OK) == 0) return beside;
  }
  return "python3";
}

}  // namespace

void hand_to_python(const Strings& words, const std::string& purpose) {
  const std::string python = find_python();
  std::vector<const char*> arguments = {python.c_str(), "-m", "ingot"};
  for (const std::string& word : words) arguments.push_back(word.c_str());
  arguments.push_back(nullptr);
  std::fflush(nullptr);
  execvp(python.c_str(), const_cast<char* const*>(arguments.data()));
  stop(INGOT_UNSUPPORTED,
       "{} needs Python with PyTorch and torch-ingot, and '{}' cannot be run: {}; INGOT_PYTHON "
       "names another",
       purpose, python, std::strerror(errno));
}

}  // namespace ingot::cli

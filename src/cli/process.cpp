#include "cli/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "cli/commands.h"

namespace ingot::cli {
namespace {

// Valid as long as `words`.
std::vector<char*> argument_vector(const Strings& words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  return arguments;
}

std::string read_to_end(int descriptor) {
  std::string text;
  char block[4096];
  for (ssize_t count = 0; (count = read(descriptor, block, sizeof block)) > 0;) {
    text.append(block, count);
  }
  return text;
}

}  // namespace

std::string own_folder() {
  char own_path[4096] = {};
  if (readlink("/proc/self/exe", own_path, sizeof own_path - 1) <= 0) return "";
  const std::string_view path = own_path;
  return std::string(path.substr(0, path.rfind('/')));
}

// The one that the program was installed beside has the package, whether or not it is active.
std::string find_python() {
  const char* chosen = std::getenv("INGOT_PYTHON");
  if (chosen != nullptr && chosen[0] != '\0') return chosen;
  const std::string folder = own_folder();
  const std::string beside = folder + "/python3";
  return !folder.empty() && access(beside.c_str(), X_OK) == 0 ? beside : "python3";
}

void hand_to_python(const Strings& words, const std::string& purpose) {
  Strings command = {find_python(), "-m", "ingot"};
  command.insert(command.end(), words.begin(), words.end());
  std::fflush(nullptr);
  execvp(command[0].c_str(), argument_vector(command).data());
  stop(INGOT_UNSUPPORTED,
       "{} needs Python with PyTorch and torch-ingot, and '{}' cannot be run: {}; INGOT_PYTHON "
       "names another",
       purpose, command[0], std::strerror(errno));
}

Finished run_and_capture(const Strings& words) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return {false, std::strerror(errno)};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0].c_str(), &actions, nullptr,
                                 argument_vector(words).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output = read_to_end(ends[0]);
  close(ends[0]);
  if (error != 0)
    return {false, fmt::format("cannot run '{}': {}", words[0], std::strerror(error))};

  int status = 0;
  const bool has_succeeded = waitpid(child, &status, 0) == child && status == 0;
  while (output.ends_with('\n')) output.pop_back();
  return {has_succeeded, std::move(output)};
}

}  // namespace ingot::cli

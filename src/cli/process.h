// This program's place on the disk, and the other programs that it runs.
#pragma once

#include <string>

#include "cli/command.h"

namespace ingot::cli {

std::string own_folder();  // empty if the system does not say

// $INGOT_PYTHON, or the one beside this program, or else the PATH's.
std::string find_python();

struct Finished {
  bool has_succeeded = false;
  std::string output;  // both streams, or why it could not start
};

// Runs a program, with no shell, and waits for it.
Finished run_and_capture(const Strings& words);

}  // namespace ingot::cli

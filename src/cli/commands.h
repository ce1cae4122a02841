// What the program's commands share.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "cli/command.h"
#include "ingot/ingot.hpp"

namespace ingot::cli {

// Becomes `python -m ingot WORDS`. `purpose` says what needs PyTorch, for the error if it cannot.
[[noreturn]] void hand_to_python(const Strings& words, const std::string& purpose);

template <typename... Arguments>
[[noreturn]] void stop(ingot_code code, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw Error(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace ingot::cli

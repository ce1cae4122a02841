// The small notations of the command line and of what the program prints.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cli/commands.h"

namespace ingot::cli {

// NAME=VALUE, or a value alone. The name of an existing file is a value, whatever it holds.
struct Named {
  std::string name;
  std::string value;
};
Named split_name(const std::string& text);

std::vector<std::string_view> split(std::string_view text, char separator);
std::optional<Tensor::Shape> parse_shape(std::string_view text);  // as 1x3x224x224

std::string type_text(const Tensor& tensor);  // as "float32 [1, 1000]"
std::string bytes_text(uint64_t bytes);       // as "102.2 MB"

}  // namespace ingot::cli

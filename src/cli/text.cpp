#include "cli/text.h"

#include <unistd.h>

#include <charconv>

namespace ingot::cli {

Named split_name(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || text.find('/') < equals || access(text.c_str(), F_OK) == 0) {
    return {"", text};
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::optional<Tensor::Shape> parse_shape(std::string_view text) {
  Tensor::Shape shape;
  for (const std::string_view part : split(text, 'x')) {
    const char* end = part.data() + part.size();
    const std::from_chars_result result = std::from_chars(part.data(), end, shape.emplace_back());
    if (result.ec != std::errc() || result.ptr != end || shape.back() < 0) return std::nullopt;
  }
  return shape;
}

std::string type_text(const Tensor& tensor) {
  std::string sizes;
  for (const int64_t size : tensor.shape())
    sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  return fmt::format("{} [{}]", dtype_info(tensor.dtype()).name, sizes);
}

std::string bytes_text(uint64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (count < 1e3) return fmt::format("{} B", bytes);
  if (count < 1e6) return fmt::format("{:.1f} kB", count / 1e3);
  return count < 1e9 ? fmt::format("{:.1f} MB", count / 1e6)
                     : fmt::format("{:.2f} GB", count / 1e9);
}

}  // namespace ingot::cli

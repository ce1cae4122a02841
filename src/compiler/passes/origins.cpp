#include "compiler/passes/origins.h"

#include <algorithm>

namespace ingot {
namespace {

using Paths = std::vector<std::string>;

constexpr std::string_view kSeparator = ", ";

Paths split_paths(std::string_view rest) {
  Paths paths;
  for (size_t end = 0; (end = rest.find(kSeparator)) != std::string_view::npos;) {
    paths.emplace_back(rest.substr(0, end));
    rest.remove_prefix(end + kSeparator.size());
  }
  paths.emplace_back(rest);
  return paths;
}

bool is_parent(const std::string& path, const std::string& child) {
  return path.empty() ? !child.empty() : child.starts_with(path + ".");
}

Paths all_paths(const Origin& first, const Origin& second) {
  Paths paths = split_paths(first.module);
  for (std::string& path : split_paths(second.module)) {
    if (std::find(paths.begin(), paths.end(), path) == paths.end())
      paths.push_back(std::move(path));
  }
  return paths;
}

OriginPtr with_paths(const OriginPtr& main, const Paths& paths) {
  Origin origin = *main;
  origin.module = paths.front();
  for (size_t index = 1; index < paths.size(); ++index) {
    origin.module.append(kSeparator).append(paths[index]);
  }
  return origin.module == main->module ? main : std::make_shared<const Origin>(std::move(origin));
}

}  // namespace

OriginPtr joined(const OriginPtr& main, const OriginPtr& other, bool other_comes_first) {
  constexpr size_t kLongestList = 400;
  if (main == nullptr || other == nullptr) return main != nullptr ? main : other;
  if (main->module == other->module || main->module.size() > kLongestList) return main;
  const Paths paths = other_comes_first ? all_paths(*other, *main) : all_paths(*main, *other);
  // A parent's path is part of its child's, and would add nothing.
  Paths innermost = paths;
  std::erase_if(innermost, [&](const std::string& path) {
    return std::any_of(paths.begin(), paths.end(),
                       [&](const std::string& child) { return is_parent(path, child); });
  });
  return with_paths(main, innermost);
}

OriginPtr merged(const OriginPtr& first, const OriginPtr& second) {
  if (first == nullptr || second == nullptr) return first != nullptr ? first : second;
  return with_paths(first, all_paths(*first, *second));
}

std::vector<std::string> modules_of(const Node& node) {
  return split_paths(node.origin != nullptr ? node.origin->module : std::string_view());
}

}  // namespace ingot

#include "compiler/passes/origins.h"

namespace ingot {

OriginPtr joined(const OriginPtr& main, const OriginPtr& other, bool other_comes_first) {
  constexpr size_t kLongestList = 400;
  if (main == nullptr || other == nullptr) return main != nullptr ? main : other;
  // A parent's path is part of its child's, and would add nothing.
  if (main->module.find(other->module) != std::string::npos || main->module.size() > kLongestList) {
    return main;
  }
  Origin origin = *main;
  if (other->module.find(main->module) != std::string::npos) {
    origin.module = other->module;
  } else {
    origin.module = other_comes_first ? other->module + ", " + main->module
                                      : main->module + ", " + other->module;
  }
  return std::make_shared<const Origin>(std::move(origin));
}

std::vector<std::string> modules_of(const Node& node) {
  constexpr std::string_view kSeparator = ", ";
  std::string_view rest = node.origin != nullptr ? node.origin->module : std::string_view();
  std::vector<std::string> modules;
  for (size_t end = 0; (end = rest.find(kSeparator)) != std::string_view::npos;) {
    modules.emplace_back(rest.substr(0, end));
    rest.remove_prefix(end + kSeparator.size());
  }
  modules.emplace_back(rest);
  return modules;
}

}  // namespace ingot

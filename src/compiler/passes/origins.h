// Origins of nodes that stand for several modules, whose paths they list as "a, b, c".
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot {

// `main`, also naming the modules that `other` names, so that a profile shows all that a step does.
OriginPtr joined(const OriginPtr& main, const OriginPtr& other, bool other_comes_first);
// For layers side by side. It leaves no module out, since pins and calibration go by them.
OriginPtr merged(const OriginPtr& first, const OriginPtr& second);
// At least one, which may be empty.
std::vector<std::string> modules_of(const Node& node);

}  // namespace ingot

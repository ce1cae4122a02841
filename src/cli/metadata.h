// The user's assets: as a --metadata file gives them, and the two that the program understands.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "cli/commands.h"
#include "cli/preprocess.h"

namespace ingot::cli {

using Assets = std::map<std::string, std::string>;

// Reads a JSON object: strings are kept as they are, and any other value as JSON.
Assets read_metadata(const std::string& path);

Preprocess parse_preprocess(std::string_view asset);
// A JSON list, a JSON object by index, or text with one on each line.
Strings parse_labels(std::string_view asset);

}  // namespace ingot::cli

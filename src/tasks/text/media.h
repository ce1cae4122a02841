// Reads the images or recordings of a prompt into what the model's "encode" method takes.
#pragma once

#include <functional>
#include <vector>

#include "ingot/tensor.hpp"
#include "ingot/text.h"
#include "tasks/common/json.h"

namespace ingot::tasks {

// Gives the features of each block, and refuses what would need more than `most_blocks`.
using MediaReader = std::function<std::vector<Tensor>(const ingot_media&, size_t most_blocks)>;

MediaReader image_reader(const Json& settings);
MediaReader audio_reader(const Json& settings);

}  // namespace ingot::tasks

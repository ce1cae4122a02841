// A model's config.pbtxt for Triton Inference Server.
#pragma once

#include <string>

#include "ingot/ingot.hpp"

namespace ingot::cli {

struct TritonSettings {
  std::string method;
  std::string device;
  int instances = 2;
  int64_t max_batch_size = -1;  // negative: the most that the model takes
  int64_t queue_delay = 100;    // microseconds
  int threads = 0;
  int64_t memory_limit = 0;
};

// Says on standard error why requests cannot be batched, if they cannot.
std::string triton_config(const std::string& path, const TritonSettings& settings);

// Why a model that `wanted` was written for must not be served under `kept`. Empty if it may be.
std::string triton_conflict(std::string_view kept, std::string_view wanted);

}  // namespace ingot::cli

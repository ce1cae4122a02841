// One version of a model in Triton's repository.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "ingot/ingot.hpp"
#include "triton_api.h"

namespace ingot::triton {

struct Settings {
  std::string path;
  int64_t max_batch_size = 0;  // zero: requests are not joined
  std::string method;          // empty: the first
  int threads = 0;
  uint64_t memory_limit = 0;
};

class Deployment {
 public:
  explicit Deployment(ServedModel* served);

  const Settings& settings() const { return settings_; }
  // The instances on one device share its weights.
  Model model_on(const std::string& device);

 private:
  Settings settings_;
  std::mutex mutex_;
  std::map<std::string, Model> models_;
};

}  // namespace ingot::triton

// Reads what ingot_session_trace writes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::cli {

struct TimedStep {
  std::string kernel;
  std::string tactic;
  std::string modules;
  double seconds = 0;  // the median over the trace's calls
  int64_t flops = 0;
  int64_t bytes = 0;
};

struct Trace {
  std::string method;
  std::string device;
  std::vector<TimedStep> steps;

  double seconds() const;
  std::string to_json() const;
};

Trace parse_trace(std::string_view text, const std::string& name);  // `name` is for errors

}  // namespace ingot::cli

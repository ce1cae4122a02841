#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/types.h"

namespace ingot {

enum class Precision : uint8_t { kAsWritten, kFp32, kTf32, kFp16, kBf16, kInt8 };

// How the weights of matrix products are stored, whatever the precision of the arithmetic.
enum class WeightFormat : uint8_t { kAsComputed, kInt8, kInt4 };

struct PrecisionPin {
  std::string pattern;  // a module's path, or an operator's name
  Precision precision = Precision::kFp32;
};

struct Quantization;  // calibration and its settings: compiler/quantize/quantization.h

struct CompileOptions {
  ingot_device device = {INGOT_CPU, 0};
  std::vector<std::string> targets;  // an engine for each, such as "sm_86"; empty: this host's
  Precision precision = Precision::kAsWritten;
  std::vector<PrecisionPin> precision_pins;
  std::shared_ptr<Quantization> quantization;  // null if none of its options is set
  WeightFormat weights = WeightFormat::kAsComputed;
  int weight_group_size = 32;  // columns that share a scale in kInt4

  bool require_full_compilation = false;
  std::vector<std::string> torch_executed_ops;
  std::vector<std::string> torch_executed_modules;
  int min_block_size = 1;

  int optimization_level = 3;   // 0 to 5; 0 times nothing
  int64_t workspace_size = -1;  // the most scratch bytes that one tactic may use; -1: no limit
  double timeout = 0;           // seconds; 0: none
  bool driver_only = false;     // leave out cuBLASLt and cuDNN tactics
  bool cache = true;
  std::string cache_folder;  // empty: ingot/ under the XDG cache folder
  int threads = 0;           // for the compiled model; 0: every core available

  std::string dump_ir_after;  // a pass's name, or "all"
  int rewrite_limit = -1;     // stop optimising after this many rewrites, to bisect a wrong result

  // Long stages call this often. It throws when the build is cancelled or out of time.
  std::function<void(std::string_view stage, size_t done, size_t total)> progress =
      [](std::string_view, size_t, size_t) {};
};

}  // namespace ingot

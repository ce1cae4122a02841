// The ways to run one operation on a GPU, among which the tuner chooses.
#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "compiler/backend.h"

namespace ingot::cuda {

struct Target {
  int architecture = 90;  // compute capability, times ten
  int multiprocessors = 132;
  int shared_bytes = 227 * 1024;  // the most that one block may have
  bool has_wgmma = true;          // sm_90a: warpgroup matrix instructions and tensor maps
  bool has_dependent_launch = true;
  double half_flops_per_second = 790e12;
  double bytes_per_second = 3e12;
};

// ---- A generated kernel's parameters ----

struct Reads {  // the address of the tensor's first element
  TensorRef tensor;
};
struct Writes {  // the same, for a tensor that the kernel may both read and write
  TensorRef tensor;
};
struct ErrorWord {};  // an `unsigned*` to set bits of

// A CUtensorMap by value, for a `__grid_constant__` parameter. Out-of-bounds reads give zeros.
struct TensorMap {
  TensorRef tensor;  // two to five axes, the last contiguous; `box` and `steps` are in this order
  bool is_written = false;
  Ints box;
  Ints steps;  // traversal strides; empty for all ones
  int swizzle_bytes = 0;
  // In im2col mode the tensor is [N, H, W, C], `box` is {pixels, channels}, and these bound the
  // window's first tap as {h, w} offsets from the image's corners. Otherwise they are empty.
  Ints lower_corner;
  Sizes upper_corner;
};

// A Size is passed as a `long long`.
using Argument = std::variant<Reads, Writes, Size, ErrorWord, TensorMap>;

struct Launch {
  // Defines `extern "C" __global__ void ingot_kernel(...)`, and may include the files of kernels/.
  // It must call `wait_for_inputs()` in every block before it touches any memory but constants.
  std::string source;
  std::array<Size, 3> grid = {1, 1, 1};  // a launch of no blocks is skipped
  std::array<int, 3> cluster = {1, 1, 1};
  int threads = 256;
  int shared_bytes = 0;  // dynamic
  std::vector<Argument> arguments;
};

// A generated kernel; a library's step; or a simpler operation, which is tuned in its own right.
using Action = std::variant<Launch, Step, Operation>;

struct Tactic {
  std::string name;  // unique among an operation's tactics, and stable: the timing cache keeps it
  std::vector<Action> actions;
  double estimated_seconds = 0;  // prunes candidates, and decides where nothing can be timed
};

struct TacticContext {
  Target target;
  const CompileOptions* options = nullptr;
};

// Each appends what it has for `operation`, if anything.
// Kernels with no tensor cores. They cover every operation and dtype, and the first one appended is
// the reference that the tuner checks the others against.
void add_plain_tactics(const Operation& operation, const TacticContext& context,
                       std::vector<Tactic>& tactics);
void add_gemm_tactics(const Operation& operation, const TacticContext& context,
                      std::vector<Tactic>& tactics);
void add_attention_tactics(const Operation& operation, const TacticContext& context,
                           std::vector<Tactic>& tactics);
void add_library_tactics(const Operation& operation, const TacticContext& context,
                         std::vector<Tactic>& tactics);

}  // namespace ingot::cuda

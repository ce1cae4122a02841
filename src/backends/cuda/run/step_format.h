// How the compile half describes steps to the run half. A change here needs a new kEngineVersion.
#pragma once

#include <cstdint>

namespace ingot::cuda {

inline constexpr uint32_t kEngineVersion = 1;

// What a step's `kernel` may be.
inline constexpr const char* kLaunchStep = "launch";
inline constexpr const char* kMatMulStep = "cublaslt_matmul";
inline constexpr const char* kConvStep = "cudnn_conv";
inline constexpr const char* kAttentionStep = "cudnn_attention";

// A step's attributes. Its settings are structs from below, which hold only 8-byte fields.
inline constexpr const char* kSettingsAttribute = "settings";
inline constexpr const char* kSizesAttribute = "sizes";
inline constexpr const char* kCodeAttribute = "code";  // a cubin
// An engine's attribute: the cubin of kernels/strided_copy.cuh.
inline constexpr const char* kCopyCodeAttribute = "copy_code";

inline constexpr const char* kEntryPoint = "ingot_kernel";

// ---- Generated kernels ----
//
// The settings are a LaunchSettings, then an ArgumentSettings for each parameter, with a
// TensorMapSettings after each one that is a map. The first three sizes are the grid.

inline constexpr int kMaxArguments = 256;
inline constexpr int kMaxTensorMaps = 16;
inline constexpr int kMaxTensorMapRank = 5;

struct LaunchSettings {
  int64_t threads = 0;
  int64_t shared_bytes = 0;
  int64_t cluster[3] = {1, 1, 1};
  int64_t argument_count = 0;
};

enum class ArgumentKind : int64_t { kInput, kOutput, kSize, kErrorWord, kInputMap, kOutputMap };

struct ArgumentSettings {
  ArgumentKind kind = ArgumentKind::kInput;
  int64_t index = 0;  // among the step's inputs, outputs or sizes
};

// Axes are outermost first, as in TensorMap.
struct TensorMapSettings {
  int64_t box[kMaxTensorMapRank] = {};
  int64_t steps[kMaxTensorMapRank] = {1, 1, 1, 1, 1};
  int64_t swizzle_bytes = 0;
  int64_t is_im2col = 0;
  int64_t lower_corner[2] = {};
  int64_t upper_corner = 0;  // the first of its two entries among the step's sizes
};

// ---- Library calls ----
//
// Each has one output, and none touches a plan's inputs or outputs, whose addresses change.
//   matmul:    a [B, M, K], b [B, N, K], then bias [N] and residual [B, M, N] if it has them.
//   conv:      x [N, C, ...], weight [O, C / groups, ...], then bias [1, O, 1...] and residual.
//   attention: q, k and v, as Op::kAttention has them.

struct LibrarySettings {
  int64_t choice = 0;  // among the usable algorithms, in the order that the library suggests
  int64_t workspace_limit = 0;
  int64_t allows_tf32 = 0;
  int64_t has_bias = 0;
  int64_t has_residual = 0;
  int64_t has_relu = 0;

  int64_t strides[3] = {};
  int64_t dilations[3] = {};
  int64_t pad_before[3] = {};
  int64_t pad_after[3] = {};

  int64_t is_causal = 0;
  double scale = 0;
};

}  // namespace ingot::cuda

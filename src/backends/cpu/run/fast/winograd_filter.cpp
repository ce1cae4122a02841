#include "backends/cpu/run/fast/winograd_filter.h"

#include <algorithm>
#include <cmath>

namespace ingot::cpu {
namespace {

constexpr int kTaps = 9;
constexpr int64_t kBlockWidth = 32;
// Of each tap, transformed at a time.
constexpr int64_t kPieceFloats = 1024;

}  // namespace

Status WinogradFilter::prepare(const KernelSetup& setup, const WinogradTransforms& transforms,
                               int64_t wanted_blocks) {
  const TensorView& weight = setup.typical.input(1);
  if (!setup.is_constant(1) || weight.dtype != DType::kFloat32 || weight.rank != 2 ||
      weight.shape[0] == 0 || weight.shape[1] < kTaps) {
    return malformed_step();
  }
  const Packer packer(setup.isa);
  original_ = {weight.data, weight.dtype, weight.strides[1], weight.strides[0]};
  outputs_ = weight.shape[0];
  channels_ = weight.shape[1] / kTaps;
  points_ = transforms.weight_side * transforms.weight_side;
  const int64_t widest = packer.padded(divide_up(outputs_, wanted_blocks));
  panel_width_ = std::min(packer.panel_width(outputs_), widest);
  block_width_ = round_up_to(std::min(kBlockWidth, widest), panel_width_);

  void* memory = nullptr;
  bool is_new = false;
  INGOT_TRY(setup.packed_weight(
      1,
      format_key(WeightFormat::kWinograd, panel_width_, block_width_ << 8 | transforms.point_side),
      points_ * channels_ * packer.padded(outputs_) * sizeof(float), memory, is_new));
  panels_ = static_cast<const float*>(memory);
  if (!is_new) return {};
  setup.pool.for_each(divide_up(outputs_, panel_width_), [&](int64_t panel, int /*thread*/) {
    transform_panel(packer, transforms, panel * panel_width_, static_cast<float*>(memory));
  });
  return {};
}

void WinogradFilter::transform_panel(const Packer& packer, const WinogradTransforms& transforms,
                                     int64_t column, float* memory) const {
  const int64_t block = column / block_width_;
  const int64_t width = std::min(panel_width_, outputs_ - column);
  const int64_t pitch = packer.padded(width);
  float* panel = memory + block * block_floats() + column % block_width_ * channels_;
  const int64_t point_pitch = channels_ * packer.padded(columns_in(block));

  alignas(64) float taps[kTaps * kPieceFloats];
  const int64_t piece = kPieceFloats / pitch;
  for (int64_t channel = 0; channel < channels_; channel += piece) {
    const int64_t depth = std::min(piece, channels_ - channel);
    for (int tap = 0; tap < kTaps; ++tap) {
      packer.pack(original_.at(tap * channels_ + channel, column), depth, width, panel_width_,
                  taps + tap * depth * pitch);
    }
    transforms.weights(taps, depth * pitch, {panel + channel * pitch, point_pitch});
  }
}

float WinogradFilter::convolve(const float* const* pixels, int64_t line_pitch,
                               int64_t output) const {
  float sum = 0;
  for (int tap = 0; tap < kTaps; ++tap) {
    const float* pixel = pixels[tap / 3 * line_pitch + tap % 3];
    const auto* weights = static_cast<const float*>(original_.at(tap * channels_, output).data);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      sum += pixel[channel] * weights[channel * original_.row_stride];
      if (std::isnan(sum)) return sum;
    }
  }
  return sum;
}

}  // namespace ingot::cpu

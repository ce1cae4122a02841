#include "cpu_gemm/layer.h"

namespace ingot::cpu_gemm {
namespace {

// The place in an image's plane that a tap of an output pixel reads, or -1 in the padding.
int64_t source_of(const Layer& layer, const Ints& result, int64_t pixel, int64_t tap) {
  int64_t place = 0;
  int64_t stride = 1;
  for (int axis = static_cast<int>(layer.window.size()) - 1; axis >= 0; --axis) {
    const int64_t at = pixel % result[axis + 2] * layer.stride +
                       tap % layer.window[axis] * layer.dilation - layer.pad;
    if (at < 0 || at >= layer.image[axis + 2]) return -1;
    place += at * stride;
    stride *= layer.image[axis + 2];
    pixel /= result[axis + 2];
    tap /= layer.window[axis];
  }
  return place;
}

}  // namespace

Ints weight_shape_of(const Layer& layer) {
  Ints shape = {layer.outputs};
  shape.insert(shape.end(), layer.window.begin(), layer.window.end());
  shape.push_back(layer.image[1] / layer.groups);
  return shape;
}

Value add_conv(Builder& builder, const Layer& layer, Value x, Value weight) {
  const auto each = [&](int64_t value) { return Ints(layer.window.size(), value); };
  return builder.conv(x, weight,
                      {each(layer.stride), each(layer.dilation), each(layer.pad), each(layer.pad)},
                      layer.groups);
}

Data convolve(const Layer& layer, const Data& x, const Data& weight) {
  Ints shape = {layer.image[0], layer.outputs};
  for (size_t axis = 0; axis < layer.window.size(); ++axis) {
    const int64_t reach = (layer.window[axis] - 1) * layer.dilation + 1;
    shape.push_back((layer.image[axis + 2] + 2 * layer.pad - reach) / layer.stride + 1);
  }
  Data result = zeros(shape, x.dtype);
  const int64_t depth = layer.image[1] / layer.groups;
  const int64_t plane = x.values.size() / (shape[0] * layer.image[1]);
  const int64_t pixels = result.values.size() / (shape[0] * layer.outputs);
  const int64_t taps = weight.values.size() / (layer.outputs * depth);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t place = source_of(layer, shape, pixel, tap);
      for (int64_t map = 0; map < shape[0] * layer.outputs && place >= 0; ++map) {
        const int64_t group = map / (layer.outputs / layer.groups);  // counting through the batch
        const double* from = x.values.data() + group * depth * plane + place;
        const double* weights = weight.values.data() + (map % layer.outputs * taps + tap) * depth;
        double sum = 0;
        for (int64_t channel = 0; channel < depth; ++channel) {
          sum += from[channel * plane] * weights[channel];
        }
        result.values[map * pixels + pixel] += sum;
      }
    }
  }
  return result;
}

}  // namespace ingot::cpu_gemm

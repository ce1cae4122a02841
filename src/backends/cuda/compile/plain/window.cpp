// Pooling and depthwise convolution.
#include <algorithm>

#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

struct DepthwiseTile {
  int width;
  int rows;
  int columns;
};

int64_t patch_size(const Operation& conv, const DepthwiseTile& tile) {
  const auto span = [&](int axis, int count) {
    return (count - 1) * conv.get(attr::kStrides)[axis] +
           (conv.inputs[1].size(1 + axis).value() - 1) * conv.get(attr::kDilations)[axis] + 1;
  };
  return span(0, tile.rows) * span(1, tile.columns);
}

Size depthwise_threads(const TensorRef& y, const DepthwiseTile& tile) {
  return y.size(0) * floor_div(y.size(1), tile.width) * ceil_div(y.size(2), tile.rows) *
         ceil_div(y.size(3), tile.columns);
}

Launch depthwise_launch(const Operation& conv, const TensorRef& weight, const DepthwiseTile& tile) {
  constexpr int kThreads = 128;
  const TensorRef& y = conv.outputs[0];
  KernelWriter writer("plain/depthwise.cuh");
  define_window(writer, conv, {weight.size(1).value(), weight.size(2).value()});
  define_image(writer, conv.inputs[0], tile.width);
  writer.reads("weight", weight, {{1, 2}, {0}}, tile.width);
  writer.output("out", y, each_alone({0, 2, 3, 1}), tile.width, Epilogue::of(conv));
  writer.line("depthwise<{}, {}, {}, {}>({}, {}, window, x, weight, out);", tile.rows, tile.columns,
              kThreads, weight.is_constant(), writer.index(y.size(0)), writer.index(y.size(1)));
  return writer.finish(ceil_div(depthwise_threads(y, tile), kThreads), kThreads);
}

// A small window's maximum can compare several narrow elements at once.
std::string pool_function(const Offers& offers, int width) {
  const Operation& pool = offers.operation;
  const TensorRef& x = pool.inputs[0];
  const Ints& window = pool.get(attr::kWindow);
  const Reduction reduction = pool.get(attr::kReduction);
  if (reduction == Reduction::kMax && is_packed(x, {{1}}, width) &&
      element_count(Shape(window.begin(), window.end())).value() <= 32) {
    if (is_half(x.dtype) && offers.target.architecture >= 80) {
      return fmt::format("paired_max_at<{}>", storage_type(x.dtype));
    }
    if (is_integer(x.dtype) && size_of(x.dtype) == 1 && width >= 4) {
      return fmt::format("quad_max_at<{}>", storage_type(x.dtype));
    }
  }
  return fmt::format("pool_at<{}>", reducer_type(reduction, x.dtype));
}

}  // namespace

void define_image(KernelWriter& writer, const TensorRef& x, int width) {
  writer.reads("x", x,
               x.rank() == 4 ? Indexing{{0}, {}, {2}, {3}, {1}} : each_alone({0, 2, 3, 4, 1}),
               width);
}

void define_window(KernelWriter& writer, const Operation& operation, const Ints& taps) {
  const TensorRef& x = operation.inputs[0];
  std::string axes = x.rank() == 4 ? "WindowAxis<1, 1, 1, 0>{1, 1}" : "";
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    axes +=
        fmt::format("{}WindowAxis<{}, {}, {}, {}>{{{}, {}}}", axes.empty() ? "" : ", ", taps[axis],
                    operation.get(attr::kStrides)[axis], operation.get(attr::kDilations)[axis],
                    operation.get(attr::kPadBefore)[axis], writer.index(x.size(2 + axis)),
                    writer.index(operation.outputs[0].size(2 + axis)));
  }
  writer.line("const auto window = window_of({});", axes);
}

void offer_pool(const Offers& offers) {
  const Operation& pool = offers.operation;
  const TensorRef& y = pool.outputs[0];
  Ints order = axes_between(1, y.rank());
  order[0] = 0;
  order.push_back(1);
  // With few results, more threads shorten each one's work.
  const bool is_small = element_count(y.shape).hint() < 2 * offers.full_wave();
  const bool has_many_codes = !is_small && size_of(pool.inputs[0].dtype) == 1 &&
                              size_of(y.dtype) == 1 && is_multiple_of(y.size(1), 16);
  const int width = has_many_codes ? 16 : vector_width(y.size(1), y.dtype, is_small ? 4 : 16);
  KernelWriter writer("plain/window.cuh");
  define_window(writer, pool, pool.get(attr::kWindow));
  define_image(writer, pool.inputs[0], width);
  writer.output("out", y, {order}, width, Epilogue::of(pool));
  writer.line("const auto produce = [=](Index i) {{ return {}(i, {}, window, x); }};",
              pool_function(offers, width), writer.index(y.size(1)));
  offers.add("channels_last",
             {finish_each_vector(writer, offers, element_count(y.shape), width, 1)});
}

void offer_depthwise(const Offers& offers) {
  const Operation& conv = offers.operation;
  const TensorRef& y = conv.outputs[0];
  TensorRef weight = conv.inputs[1];
  const bool has_wide_sums = is_float(weight.dtype) || weight.dtype == DType::kInt8;
  if (y.rank() != 4 || !has_wide_sums || !is_static(weight.shape) || weight.size(3) != 1 ||
      y.size(1) != conv.get(attr::kGroups)) {
    return;
  }
  weight = with_first_axis_innermost(weight);
  const int64_t taps = count_over(weight, {1, 2}).value();
  // Widths are in bytes here. Small tiles start soonest, and large ones load least.
  static constexpr DepthwiseTile kTiles[] = {{4, 1, 1}, {4, 1, 2}, {4, 2, 2}, {8, 2, 2},
                                             {4, 2, 4}, {4, 4, 4}, {4, 2, 7}};
  for (DepthwiseTile tile : kTiles) {
    tile.width = vector_width(y.size(1), weight.dtype, tile.width);
    tile.rows = static_cast<int>(std::min<int64_t>(tile.rows, y.size(2).range().max));
    const int64_t patch = patch_size(conv, tile);
    const int64_t loads = std::min(patch, taps * tile.rows * tile.columns) + taps;
    const int64_t words = std::max(1, tile.width * size_of(weight.dtype) / 4);
    const int64_t outputs = tile.width * tile.rows * tile.columns;
    if (loads * words + outputs > 190 || patch > 1024) continue;
    // A thread's instructions run one after another, and a multiprocessor runs 128 at a time.
    const auto instructions =
        static_cast<double>(60 + loads * (3 + tile.width) + outputs * (taps + 6));
    const auto threads = static_cast<double>(depthwise_threads(y, tile).hint());
    const double cycles = instructions * (2 + threads / (128.0 * offers.target.multiprocessors));
    offers.add(fmt::format("depthwise_{}x{}x{}", tile.rows, tile.columns, tile.width),
               {depthwise_launch(conv, weight, tile)}, cycles / 1.7e9);
  }
}

}  // namespace ingot::cuda

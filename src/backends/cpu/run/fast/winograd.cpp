// A 3 x 3 convolution of stride one or two by Winograd's method. {square: 2 or 4}
//
// A task takes a block of squares through one block of output channels: a product for each point,
// then the output transform. A thread keeps the transformed input while its tasks share squares.
#include <algorithm>

#include "backends/cpu/run/fast/conv_window.h"
#include "backends/cpu/run/fast/epilogue.h"
#include "backends/cpu/run/fast/winograd_filter.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

constexpr int kMaxPoints = 81;

constexpr int64_t kMinBlockSquares = 12;
constexpr int64_t kMaxBlockSquares = 30;

// How far ahead of the products their weights are prefetched.
constexpr int64_t kAheadBytes = 16384;

// An odd number of cache lines, so that successive points do not compete for the same sets.
int64_t spread(int64_t floats) {
  return (divide_up(floats, kLineFloats) | 1) * kLineFloats;
}

struct Method {
  ConvWindow window;
  Packer packer;
  const WinogradTransforms* transforms = nullptr;
  int64_t side = 0;  // of a square of outputs
  WinogradFilter filter;

  int64_t points() const { return transforms->point_side * transforms->point_side; }
};

// The first output of a square.
struct Corner {
  int64_t batch = 0;
  int64_t y = 0;
  int64_t x = 0;
};

class WinogradRun {
 public:
  WinogradRun(const Method& method, const Epilogue& epilogue, const KernelCall& call)
      : method_(method),
        filter_(method.filter),
        call_(call),
        destination_(epilogue, call),
        height_(call.output().shape[kHeightAxis]),
        width_(call.output().shape[kWidthAxis]),
        down_(divide_up(height_, method.side)),
        across_(divide_up(width_, method.side)),
        squares_(call.output().shape[kBatchAxis] * down_ * across_),
        blocks_(count_blocks()),
        input_pitch_(spread(filter_.channels())),
        sum_pitch_(spread(filter_.block_width())),
        input_square_(spread(method.points() * input_pitch_)),
        sum_square_(spread(method.points() * sum_pitch_)) {}

  Status run() const {
    const int64_t most = divide_up(squares_, blocks_);
    INGOT_TRY(
        call_.scratch.reserve((kLineFloats + most * (input_square_ + sum_square_)) * sizeof(float),
                              filter_.channels() * sizeof(float)));
    std::fill_n(call_.scratch.shared<float>(), filter_.channels(), 0.0F);
    for (int thread = 0; thread < call_.pool.thread_count(); ++thread) held_block(thread) = -1;
    call_.pool.for_each(blocks_ * filter_.block_count(), [&](int64_t task, int thread) {
      run_task(task / filter_.block_count(), task % filter_.block_count(), thread);
    });
    return {};
  }

 private:
  // Long blocks make the most of weights that come from afar, and short ones stay in the cache.
  int64_t count_blocks() const {
    const int64_t weight_bytes = filter_.block_count() * filter_.block_floats() * sizeof(float);
    const int64_t block_bytes = method_.packer.multiplier().block_bytes;
    const bool are_weights_near = weight_bytes <= 8 * block_bytes;
    const int64_t square_bytes =
        method_.points() * (filter_.channels() + filter_.block_width()) * sizeof(float);
    const int64_t fitting = 2 * block_bytes / square_bytes / kTileRows * kTileRows;
    const int64_t blocks = divide_up(
        squares_, are_weights_near ? std::clamp(fitting, kMinBlockSquares, kMaxBlockSquares)
                                   : kMaxBlockSquares);
    const int threads = call_.pool.thread_count();
    if (blocks == 1 && filter_.block_count() >= threads) return 1;
    return std::max(blocks, std::min(round_up_to(blocks, threads), squares_ / kMinBlockSquares));
  }

  int64_t first_square(int64_t block) const { return squares_ * block / blocks_; }

  // Which block of squares a thread's scratch holds, transformed.
  int64_t& held_block(int thread) const { return *call_.scratch.of_thread<int64_t>(thread); }

  Corner corner_of(int64_t square) const {
    const int64_t line = square / across_;
    return {line / down_, line % down_ * method_.side, square % across_ * method_.side};
  }

  void run_task(int64_t block, int64_t filter_block, int thread) const {
    const int64_t first = first_square(block);
    const int64_t count = first_square(block + 1) - first;
    float* inputs = call_.scratch.of_thread<float>(thread) + kLineFloats;
    float* sums = inputs + count * input_square_;
    if (held_block(thread) != block) {
      held_block(thread) = block;
      for (int64_t index = 0; index < count; ++index) {
        const float* pixels[kMaxPoints];
        locate(corner_of(first + index), pixels);
        method_.transforms->input(pixels, filter_.channels(),
                                  {inputs + index * input_square_, input_pitch_});
      }
    }
    multiply(inputs, count, filter_block, sums);
    write(sums, first, count, filter_block);
  }

  void locate(const Corner& corner, const float** pixels) const {
    const TensorView& image = call_.input(0);
    const float* data =
        static_cast<const float*>(image.data) + corner.batch * image.strides[kBatchAxis];
    const float* zeros = call_.scratch.shared<float>();
    const int64_t top = method_.window.height.source(corner.y, 0);
    const int64_t left = method_.window.width.source(corner.x, 0);
    for (int64_t y = top; y < top + method_.transforms->point_side; ++y) {
      const int64_t width = is_within(y, image.shape[kHeightAxis]) ? image.shape[kWidthAxis] : 0;
      const int64_t line = y * image.strides[kHeightAxis];
      for (int64_t x = left; x < left + method_.transforms->point_side; ++x) {
        *pixels++ = is_within(x, width) ? data + line + x * image.strides[kWidthAxis] : zeros;
      }
    }
  }

  void multiply(const float* inputs, int64_t count, int64_t filter_block, float* sums) const {
    const int64_t channels = filter_.channels();
    const int64_t columns = method_.packer.padded(filter_.columns_in(filter_block));
    const int64_t point_floats = channels * columns;
    const int64_t intervals = std::max<int64_t>(channels / kPrefetchInterval, 1);
    const int64_t panel_bytes = channels * filter_.panel_width() * sizeof(float);
    const int64_t ahead = round_up_to(kAheadBytes, point_floats * sizeof(float));
    TileProduct product = {.depth = channels,
                           .panels = filter_.panels(filter_block),
                           .panel_width = filter_.panel_width(),
                           .panel_depth = channels,
                           .columns = columns,
                           .out_pitch = sum_square_};
    const int sides = method_.transforms->point_side;
    const int weights = method_.transforms->weight_side;
    const auto end_of = [&](int weight) { return weight + 1 < weights ? weight + 1 : sides; };
    for (int top = 0; top < weights; ++top) {
      for (int left = 0; left < weights; ++left, product.panels += point_floats) {
        const int64_t tiles =
            (end_of(top) - top) * (end_of(left) - left) * divide_up(count, kTileRows);
        product.prefetch = reinterpret_cast<const char*>(product.panels) + ahead;
        product.prefetch_step = divide_up(panel_bytes, intervals * tiles);
        for (int y = top; y < end_of(top); ++y) {
          for (int point = y * sides + left; point < y * sides + end_of(left); ++point) {
            product.out = sums + point * sum_pitch_;
            multiply_rows(method_.packer.multiplier(), inputs + point * input_pitch_, input_square_,
                          count, product);
          }
        }
      }
    }
  }

  void write(float* sums, int64_t first, int64_t count, int64_t filter_block) const {
    const int64_t column = filter_block * filter_.block_width();
    const int64_t columns = filter_.columns_in(filter_block);
    int64_t waiting = 0;  // pixels of each line, that the program has yet to see
    for (int64_t index = 0; index < count; ++index) {
      const Corner corner = corner_of(first + index);
      const int64_t pixel = (corner.batch * height_ + corner.y) * width_ + corner.x;
      const OutputSquare square = {.out = destination_.sums(pixel, column),
                                   .pitch = destination_.pitch(),
                                   .image_width = width_,
                                   .height = std::min(method_.side, height_ - corner.y),
                                   .width = std::min(method_.side, width_ - corner.x),
                                   .finish = destination_.finish(pixel, column)};
      const int64_t written =
          method_.transforms->output({sums + index * sum_square_, sum_pitch_}, columns, square);
      if (written < columns) write_plainly(corner, square, column, written, columns);

      waiting += square.width;
      if (index + 1 < count && corner.x + square.width < width_) continue;
      for (int64_t line = 0; line < square.height; ++line) {
        destination_.run_program(pixel + line * width_ + square.width - waiting, column, waiting,
                                 columns);
      }
      waiting = 0;
    }
  }

  // The transforms spread one NaN or infinity over a whole square, so such a square is done again.
  void write_plainly(const Corner& corner, const OutputSquare& square, int64_t column,
                     int64_t begin, int64_t end) const {
    const float* pixels[kMaxPoints];
    locate(corner, pixels);
    const int64_t line_pitch = method_.transforms->point_side;
    const Finish& finish = square.finish;
    for (int64_t index = 0; index < square.height * square.width; ++index) {
      const int64_t y = index / square.width;
      const int64_t x = index % square.width;
      const int64_t pixel = y * width_ + x;
      const float* const* window = pixels + (y * line_pitch + x) * method_.window.width.stride;
      for (int64_t channel = begin; channel < end; ++channel) {
        float sum = filter_.convolve(window, line_pitch, column + channel);
        if (finish.bias != nullptr) sum += finish.bias[channel];
        if (finish.addend != nullptr) sum += finish.addend[pixel * finish.addend_pitch + channel];
        if (finish.activation == Activation::kHardSwish) sum *= std::clamp(sum + 3, 0.0F, 6.0F) / 6;
        square.out[pixel * square.pitch + channel] =
            std::min(std::max(sum, finish.low), finish.high);
      }
    }
  }

  const Method& method_;
  const WinogradFilter& filter_;
  const KernelCall& call_;
  Destination destination_;
  int64_t height_;
  int64_t width_;
  int64_t down_;  // squares in an image's height
  int64_t across_;
  int64_t squares_;
  int64_t blocks_;
  // In floats, between points and between squares.
  int64_t input_pitch_;
  int64_t sum_pitch_;
  int64_t input_square_;
  int64_t sum_square_;
};

// Null if there are none for such a window.
const WinogradTransforms* find_transforms(const ConvWindow& window, int64_t side, Isa isa) {
  const int64_t stride = window.width.stride;
  for (const WindowAxis& axis : {window.height, window.width}) {
    if (axis.taps != 3 || axis.dilation != 1 || axis.stride != stride) return nullptr;
  }
  if (window.groups != 1 || window.depth.taps != 1) return nullptr;
  if (side == 2 && stride == 1) return &INGOT_FOR_ISA(isa, kWinograd2);
  if (side == 4 && stride == 1) return &INGOT_FOR_ISA(isa, kWinograd4);
  return side == 4 && stride == 2 ? &INGOT_FOR_ISA(isa, kWinograd4Stride2) : nullptr;
}

class Winograd final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    ConvWindow& window = method_.window;
    INGOT_TRY(window.read(setup.step.attributes()));
    INGOT_TRY(epilogue_.prepare(setup));
    method_.side = setup.step.attributes().integer("square");
    method_.transforms = find_transforms(window, method_.side, setup.isa);
    if (method_.transforms == nullptr) return malformed_step();
    method_.packer = Packer(setup.isa);
    // With few squares, the threads have only the output channels to share out.
    const TensorView& result = setup.typical.output();
    const int64_t pixels =
        result.element_count() / std::max<int64_t>(result.shape[kChannelAxis], 1);
    const int64_t blocks =
        std::max<int64_t>(pixels / (method_.side * method_.side * kMinBlockSquares), 1);
    return method_.filter.prepare(setup, *method_.transforms,
                                  divide_up(setup.pool.thread_count(), blocks));
  }

  bool suits(const Operands& operands) const override {
    return method_.window.suits(operands) && has_float_rows(operands.input(0)) &&
           epilogue_.suits(operands) && operands.input(0).shape[kDepthAxis] == 1 &&
           operands.output().shape[kDepthAxis] == 1;
  }

  Status run(const KernelCall& call) const override {
    return WinogradRun(method_, epilogue_, call).run();
  }

 private:
  Method method_;
  Epilogue epilogue_;
};

}  // namespace

Status make_winograd(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<Winograd>(setup, kernel);
}

}  // namespace ingot::cpu

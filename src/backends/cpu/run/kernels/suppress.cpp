// Non-maximum suppression.
#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/loop_nest.h"

namespace ingot::cpu {
namespace {

template <typename T>
struct Box {
  T left, top, right, bottom;

  T area() const { return (right - left) * (bottom - top); }

  T intersection_over_union(const Box& other) const {
    const T width = std::min(right, other.right) - std::max(left, other.left);
    const T height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const T intersection = std::max<T>(0, width) * std::max<T>(0, height);
    return intersection / (area() + other.area() - intersection);
  }
};

class SuppressKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    threshold_ = setup.step.attributes().real("threshold");
    return {};
  }

  bool suits(const Operands& operands) const override {
    if (operands.input_count() != 1 || operands.output_count() != 1) return false;
    const TensorView& y = operands.output();
    return y.rank == 1 && y.dtype == DType::kBool && has_shape(operands.input(0), {y.shape[0], 4});
  }

  Status run(const KernelCall& call) const override {
    return call.input(0).dtype == DType::kFloat64 ? suppress<double>(call) : suppress<float>(call);
  }

 private:
  template <typename T>
  Status suppress(const KernelCall& call) const {
    const TensorView& x = call.input(0);
    const TensorView& y = call.output();
    const int64_t count = y.shape[0];
    INGOT_TRY(call.scratch.reserve(0, count * sizeof(Box<T>)));
    load_tile<T>(call.isa, tile_of(x, 0, x.strides[0], x.strides[1]), {call.scratch.shared<T>(), 4},
                 count, 4);

    // Boxes that are kept move to the front.
    auto* boxes = call.scratch.shared<Box<T>>();
    int64_t kept_count = 0;
    for (int64_t index = 0; index < count; ++index) {
      const Box<T> box = boxes[index];
      const bool is_kept = std::none_of(boxes, boxes + kept_count, [&](const Box<T>& kept) {
        return kept.intersection_over_union(box) > threshold_;
      });
      if (is_kept) boxes[kept_count++] = box;
      static_cast<uint8_t*>(y.data)[index * y.strides[0]] = is_kept ? 1 : 0;
    }
    return {};
  }

  double threshold_ = 0;
};

}  // namespace

Status make_suppress(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<SuppressKernel>(setup, kernel);
}

}  // namespace ingot::cpu

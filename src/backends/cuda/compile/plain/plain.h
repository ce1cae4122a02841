// The generators behind add_plain_tactics, and what they share.
#pragma once

#include "backends/cuda/compile/plain/kernel_writer.h"

namespace ingot::cuda {

// One operation's tactics, as they are collected.
struct Offers {
  const Operation& operation;
  const Target& target;
  std::vector<Tactic>& tactics;

  // The estimate is the time to start the kernels and move the operands, plus `extra_seconds`.
  // A name that was offered before is ignored.
  void add(const std::string& name, std::vector<Action> actions, double extra_seconds = 0) const;
  // A multiprocessor starts a block about every 80 nanoseconds.
  double seconds_to_start(const Size& blocks) const {
    return 8e-8 * static_cast<double>(blocks.hint()) / target.multiprocessors;
  }
  // How many threads it takes to fill the GPU.
  int64_t full_wave() const { return int64_t{target.multiprocessors} * 1024; }
};

void offer_map(const Offers& offers);
void offer_iota(const Offers& offers);
void offer_pad(const Offers& offers);
void offer_gather(const Offers& offers);
void offer_scatter(const Offers& offers);
void offer_reduce(const Offers& offers);  // and arg-reduce
void offer_scan(const Offers& offers);
void offer_sort(const Offers& offers);
void offer_suppress(const Offers& offers);
void offer_softmax(const Offers& offers);
void offer_norm(const Offers& offers);
void offer_recurrent(const Offers& offers);
void offer_pool(const Offers& offers);
void offer_product(const Offers& offers);  // matmul and convolution
void offer_depthwise(const Offers& offers);
void offer_expand_depthwise(const Offers& offers);
void offer_squeeze_excite(const Offers& offers);
void offer_reference_attention(const Offers& offers);

// Ends a kernel that has defined `out` and `produce`, as each_vector in elementwise.cuh takes them.
Launch finish_each_vector(KernelWriter& writer, const Offers& offers, const Size& count, int width,
                          int most_repeats = 4);

// A type of kernels/plain/reducers.cuh.
std::string reducer_type(Reduction reduction, DType dtype);

// These define `window`, and `x` as window.cuh indexes it.
void define_window(KernelWriter& writer, const Operation& operation, const Ints& taps);
void define_image(KernelWriter& writer, const TensorRef& x, int width);

// Offers a fused operation as the ones that it stands for: first as its reference, and then tuned.
void offer_in_stages(const Offers& offers, const std::vector<Operation>& stages);

std::vector<Action> sort_actions(const TensorRef& x, int axis, bool descending,
                                 const TensorRef& values, const TensorRef& positions);

// A constant is copied into that layout; any other tensor stays as it is.
TensorRef with_first_axis_innermost(const TensorRef& tensor);

Ints axes_except(const TensorRef& tensor, const Ints& left_out);  // in the tensor's order
// For a grid, which must be empty if `size` is zero.
inline Size unless_empty(const Size& blocks, const Size& size) {
  return blocks * min(size, 1);
}

}  // namespace ingot::cuda

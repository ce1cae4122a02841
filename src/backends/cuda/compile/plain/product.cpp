// Matmul and convolution without tensor cores.
#include <algorithm>

#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

// A matmul or a convolution as a batch of products. A convolution's batches are its groups.
class Product {
 public:
  explicit Product(const Operation& operation)
      : operation_(&operation), b_(operation.inputs[1]), y_(operation.outputs[0]),
        epilogue_(Epilogue::of(operation)) {
    if (operation.op == Op::kConv) {
      index_as_convolution();
    } else {
      index_as_matmul();
    }
  }

  Size batches() const { return count_over(y_, y_indexing_[0]); }
  Size rows() const { return count_over(y_, y_indexing_[1]); }
  Size columns() const { return count_over(y_, y_indexing_[2]); }
  Size depth() const { return count_over(b_, b_indexing_[2]); }
  DType dtype() const { return b_.dtype; }
  bool has_constant_b() const { return b_.is_constant(); }
  int depth_width(int bytes) const { return vector_width(b_.size(-1), b_.dtype, bytes); }

  // Starts a kernel with `a`, `b`, `out` and `sizes`.
  KernelWriter writer(int depth_width, int column_width) const {
    KernelWriter writer("plain/matmul.cuh");
    if (operation_->op == Op::kConv) {
      Ints taps;
      for (int axis = 2; axis + 1 < b_.rank(); ++axis) taps.push_back(b_.size(axis).value());
      define_window(writer, *operation_, taps, depth_width);
      writer.line("const auto a = patches_of(window, x, {});", writer.index(b_.size(-1)));
    } else {
      writer.reads("a", operation_->inputs[0], y_indexing_, depth_width);
    }
    writer.reads("b", b_, b_indexing_, depth_width);
    writer.output("out", y_, y_indexing_, column_width, epilogue_);
    writer.line("const ProductSizes sizes = {{{}, {}, {}}};", writer.index(rows()),
                writer.index(columns()), writer.index(depth()));
    return writer;
  }

 private:
  static void split_into_groups(TensorRef& tensor, int axis, int64_t groups) {
    const Size each = floor_div(tensor.shape[axis], groups);
    tensor.shape[axis] = each;
    tensor.shape.insert(tensor.shape.begin() + axis, groups);
    tensor.strides.insert(tensor.strides.begin() + axis, each * tensor.strides[axis]);
  }

  void index_as_convolution() {
    const int64_t groups = operation_->get(attr::kGroups);
    split_into_groups(b_, 0, groups);
    split_into_groups(y_, 1, groups);
    for (size_t i = 1; i < epilogue_.inputs.size(); ++i) {
      split_into_groups(epilogue_.inputs[i], 1, groups);
    }
    Ints pixels = axes_between(2, y_.rank());
    pixels[0] = 0;
    y_indexing_ = {{1}, pixels, {2}};
    b_indexing_ = {{0}, {1}, axes_between(2, b_.rank())};
  }

  void index_as_matmul() {
    const int last = y_.rank() - 1;
    const int batch_rank = b_.rank() - 2;
    y_indexing_ = {axes_between(0, batch_rank), axes_between(batch_rank, last), {last}};
    b_indexing_ = {y_indexing_[0], {batch_rank}, {batch_rank + 1}};
  }

  const Operation* operation_;
  TensorRef b_;
  TensorRef y_;
  Epilogue epilogue_;
  Indexing b_indexing_;
  Indexing y_indexing_;
};

// The time for `threads` to run `instructions` each.
double seconds_for(const Offers& offers, const Size& threads, double instructions) {
  const double waves = static_cast<double>(threads.hint()) / (128.0 * offers.target.multiprocessors);
  return instructions * std::max(2.0, waves) / 1.5e9;
}

void offer_tiled(const Offers& offers, const Product& product, int tile, int quads) {
  const int side = tile / (4 * quads);
  const int bytes = 4 * size_of(product.dtype());
  KernelWriter writer = product.writer(product.depth_width(std::min(bytes, 16)),
                                       vector_width(product.columns(), product.dtype(), bytes));
  writer.line("tiled_product<{}, {}>(sizes, a, b, out);", tile, quads);
  const Size blocks =
      product.batches() * ceil_div(product.rows(), tile) * ceil_div(product.columns(), tile);
  const double each_step = 16.0 * quads * quads + 10 * quads;
  offers.add(fmt::format("tiled_{}", tile), {writer.finish(blocks, side * side, quads)},
             seconds_for(offers, blocks * (side * side),
                         each_step * static_cast<double>(product.depth().hint())));
}

void offer_direct(const Offers& offers, const Product& product) {
  constexpr int kThreads = 128;
  KernelWriter writer = product.writer(product.depth_width(16), 1);
  writer.line("direct_product<{}>({}, sizes, a, b, out);", kThreads, writer.index(product.batches()));
  const Size threads = product.batches() * product.rows() * product.columns();
  offers.add("direct", {writer.finish(ceil_div(threads, kThreads), kThreads)},
             seconds_for(offers, threads, 100 + 30 * static_cast<double>(product.depth().hint())));
}

void offer_few_rows(const Offers& offers, const Product& product, int wanted_items) {
  const int width = product.depth_width(16);
  const int rows = power_of_two_between(product.rows().hint(), 1, 4);
  const int64_t vectors = ceil_div(product.depth(), width).hint();
  const int team = power_of_two_between(vectors / wanted_items, 4, 256);
  const int threads = team > 32 ? team : 128;
  const int64_t items = std::clamp<int64_t>((vectors + team - 1) / team, 1, 8);
  KernelWriter writer = product.writer(width, 1);
  writer.line("few_rows_product<{}, {}, {}, {}, {}>(sizes, a, b, out);", team, threads, rows, items,
              product.has_constant_b());
  const Size blocks = product.batches() * ceil_div(product.rows(), rows) *
                      ceil_div(product.columns(), threads / team);
  const double instructions = 40 + static_cast<double>(vectors * width * (1 + 2 * rows)) / team;
  offers.add(fmt::format("few_rows_team{}", team), {writer.finish(blocks, threads)},
             seconds_for(offers, blocks * threads, instructions));
}

}  // namespace

void offer_product(const Offers& offers) {
  const Product product(offers.operation);
  const int64_t rows = product.rows().hint();
  const int64_t columns = product.columns().hint();
  if (columns < 8) {
    offer_direct(offers, product);
  } else {
    offer_tiled(offers, product, 64, 1);
    // Half types have tensor cores, and other types are rare.
    if (product.dtype() == DType::kFloat32) {
      const bool is_large = product.batches().hint() * rows * columns >= 8 * offers.full_wave();
      offer_tiled(offers, product, is_large ? 128 : 32, is_large ? 2 : 1);
    }
  }
  const bool has_few_results = rows <= 32 || (columns < 8 && product.batches() == 1);
  if (has_few_results && product.depth().hint() >= 16) {
    for (const int items : {8, 2}) offer_few_rows(offers, product, items);
  }
}

}  // namespace ingot::cuda

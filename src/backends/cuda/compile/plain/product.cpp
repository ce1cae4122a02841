// Matmul and convolution without tensor cores.
#include <algorithm>

#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

// A matmul or a convolution as a batch of products. A convolution's batches are its groups.
class Product {
 public:
  explicit Product(const Operation& operation)
      : operation_(&operation),
        b_(operation.inputs[1]),
        y_(operation.outputs[0]),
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

  // Adds up `parts`, which is [batch, part, row, column], and applies the epilogue.
  Launch sum_of_parts(const Offers& offers, const TensorRef& parts, int width) const {
    Ints all;
    for (const Ints& axes : y_indexing_) all.insert(all.end(), axes.begin(), axes.end());
    KernelWriter writer("plain/matmul.cuh");
    writer.reads("parts", parts, {{1}, {0, 2, 3}}, width);
    writer.output("out", y_, {all}, width, epilogue_);
    writer.line("const auto produce = [=](Index i) {{ return sum_of_parts<{}>(parts, i); }};",
                parts.size(1).value());
    return finish_each_vector(writer, offers, element_count(y_.shape), width, 1);
  }

  // Starts a kernel with `a`, `b`, `out` and `sizes`. `out` is `parts` if that is given.
  KernelWriter writer(int depth_width, int column_width, const TensorRef* parts = nullptr) const {
    KernelWriter writer("plain/matmul.cuh");
    if (operation_->op == Op::kConv) {
      Ints taps;
      for (int axis = 2; axis + 1 < b_.rank(); ++axis) taps.push_back(b_.size(axis).value());
      define_window(writer, *operation_, taps);
      define_image(writer, operation_->inputs[0], depth_width);
      writer.line("const auto a = patches_of(window, x, {});", writer.index(b_.size(-1)));
    } else {
      writer.reads("a", operation_->inputs[0], y_indexing_, depth_width);
    }
    writer.reads("b", b_, b_indexing_, depth_width);
    if (parts != nullptr) {
      writer.output("out", *parts, {{0, 1}, {2}, {3}}, column_width);
    } else {
      writer.output("out", y_, y_indexing_, column_width, epilogue_);
    }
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
  const double waves =
      static_cast<double>(threads.hint()) / (128.0 * offers.target.multiprocessors);
  return instructions * std::max(2.0, waves) / 1.5e9;
}

// Splits the sum until each multiprocessor has `wanted_blocks`.
void offer_tiled(const Offers& offers, const Product& product, int tile, int quads,
                 int wanted_blocks) {
  const int threads = tile * tile / (16 * quads * quads);
  const Size blocks =
      product.batches() * ceil_div(product.rows(), tile) * ceil_div(product.columns(), tile);
  const int64_t depth = product.depth().hint();
  const int64_t room =
      int64_t{wanted_blocks} * offers.target.multiprocessors / std::max<int64_t>(blocks.hint(), 1);
  const int64_t splits = std::clamp<int64_t>(std::min(room, depth / 64), 1, 48);
  const TensorRef parts = temporary(compute_type(product.dtype()),
                                    {product.batches(), splits, product.rows(), product.columns()});
  const int bytes = 4 * size_of(product.dtype());
  const int width = vector_width(product.columns(), product.dtype(), bytes);

  KernelWriter writer = product.writer(product.depth_width(std::min(bytes, 16)), width,
                                       splits > 1 ? &parts : nullptr);
  writer.line("tiled_product<{}, {}, {}>(sizes, a, b, out);", tile, quads, splits);
  Launch launch = writer.finish(blocks, threads, threads == 256 ? quads : 1);
  launch.grid[1] = splits;
  std::vector<Action> actions = {std::move(launch)};
  if (splits > 1) actions.emplace_back(product.sum_of_parts(offers, parts, width));
  const int64_t steps = depth / splits + 32;
  const double each_step = 16.0 * quads * quads + 14 * quads;
  offers.add(
      splits > 1 ? fmt::format("tiled_{}x{}_split{}", tile, 4 * quads, splits)
                 : fmt::format("tiled_{}x{}", tile, 4 * quads),
      std::move(actions),
      seconds_for(offers, blocks * splits * threads, each_step * static_cast<double>(steps)));
}

void offer_direct(const Offers& offers, const Product& product) {
  constexpr int kThreads = 128;
  KernelWriter writer = product.writer(product.depth_width(16), 1);
  writer.line("direct_product<{}>({}, sizes, a, b, out);", kThreads,
              writer.index(product.batches()));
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
    offer_tiled(offers, product, 64, 1, 0);
    // Half types have tensor cores, and other types are rare.
    if (product.dtype() == DType::kFloat32) {
      offer_tiled(offers, product, 64, 1, 2);
      offer_tiled(offers, product, 64, 2, 6);

      if (rows > 64 && columns > 64) offer_tiled(offers, product, 128, 2, 2);
      if (rows <= 32 || columns <= 32) offer_tiled(offers, product, 32, 1, 8);
    }
  }
  const bool has_few_results = rows <= 32 || (columns < 8 && product.batches() == 1);
  if (has_few_results && product.depth().hint() >= 16) {
    for (const int items : {8, 2}) offer_few_rows(offers, product, items);
  }
}

}  // namespace ingot::cuda

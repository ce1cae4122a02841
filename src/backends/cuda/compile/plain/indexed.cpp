// Gather and scatter.
#include <algorithm>
#include <span>

#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

// Up to here, comparing every update with every other is quicker than sorting them.
constexpr int64_t kMostUnsortedUpdates = 512;

bool is_known_within(const TensorRef& index, const Size& size) {
  if (!index.is_constant() || index.buffer->constant->dtype != index.dtype) return false;
  const Constant& table = *index.buffer->constant;
  const auto end = static_cast<double>(size.range().min);
  for (int64_t i = 0, count = table.element_count(); i < count; ++i) {
    if (table.element(i) < 0 || table.element(i) >= end) return false;
  }
  return true;
}

// Defines `target_of(i)`: the offset in `data` that the indices pick.
void define_target(KernelWriter& writer, const Operation& operation, const TensorRef& data,
                   std::span<const TensorRef> indices, const Ints& axes) {
  std::string sum = "0";
  for (size_t k = 0; k < indices.size(); ++k) {
    writer.reads(fmt::format("index{}", k), indices[k], {axes});
    std::string index = fmt::format("index{}.get(i)", k);
    // A check makes each call wait for its verdict.
    if (!is_known_within(indices[k], data.shape[k])) {
      index = fmt::format("checked_index<{}>({}, {}, {})", operation.get(attr::kWrapNegative),
                          index, writer.index(data.shape[k]), writer.error_word());
    }
    sum += fmt::format(" + Index({}) * {}", index,
                       writer.index(data.shape[k] == 1 ? 0 : data.strides[k]));
  }
  writer.line("const auto target_of = [=](Index i) -> Index {{ return {}; }};", sum);
}

std::string has_elements(KernelWriter& writer, const TensorRef& data) {
  return writer.index(element_count(data.shape)) + " > 0";
}

// `data` without its first `indexed` axes, and stretched over the indices' axes to `shape`.
TensorRef slices_of(const TensorRef& data, int indexed, const Shape& shape) {
  TensorRef slices = data;
  slices.strides.assign(shape.size() - (data.rank() - indexed), 0);
  slices.strides.insert(slices.strides.end(), data.strides.begin() + indexed, data.strides.end());
  slices.shape = shape;
  // The indexed axes stay, unmentioned by any index, for their part in alignment and extent.
  slices.shape.insert(slices.shape.end(), data.shape.begin(), data.shape.begin() + indexed);
  slices.strides.insert(slices.strides.end(), data.strides.begin(), data.strides.begin() + indexed);
  return slices;
}

}  // namespace

void offer_gather(const Offers& offers) {
  const Operation& gather = offers.operation;
  const TensorRef& data = gather.inputs[0];
  const TensorRef& y = gather.outputs[0];
  const Ints order = axes_except(y, {});
  std::vector<TensorRef> indices(gather.inputs.begin() + 1,
                                 gather.inputs.begin() + gather.own_input_count());
  int width = vector_width(element_count(y.shape), y.dtype);
  for (TensorRef& index : indices) {
    index.shape = y.shape;
    index.strides.resize(y.rank(), 0);
    // A vector's elements must share their indices.
    const std::vector<Run> runs = runs_of(index, order);
    const bool is_shared = !runs.empty() && runs.back().stride == 0;
    width = std::min(width, is_shared ? vector_width(runs.back().size, y.dtype) : 1);
  }

  KernelWriter writer("plain/elementwise.cuh");
  define_target(writer, gather, data, indices, order);
  writer.define("data", writer.source().reads(data),
                slices_of(data, static_cast<int>(indices.size()), y.shape), {kRawOffset, order},
                width);
  writer.output("out", y, {order}, width, Epilogue::of(gather));
  writer.line(
      "const auto produce = [=](Index i) {{ return data.load_or_zero({}, target_of(i), i); }};",
      has_elements(writer, data));
  offers.add("flat", {finish_each_vector(writer, offers, element_count(y.shape), width)});
}

void offer_scatter(const Offers& offers) {
  const Operation& scatter = offers.operation;
  const TensorRef& data = scatter.outputs[0];
  const TensorRef& updates = scatter.inputs[0];
  const std::span<const TensorRef> indices = std::span(scatter.inputs).subspan(1);
  const int indexed = static_cast<int>(indices.size());
  const Ints entry_axes = axes_between(0, updates.rank() - (data.rank() - indexed));
  const TensorRef slices = slices_of(data, indexed, updates.shape);
  const Ints column_axes =
      ordered_as_in(slices, axes_between(static_cast<int>(entry_axes.size()), updates.rank()));
  const Size entries = count_over(updates, entry_axes);
  const Size columns = count_over(updates, column_axes);
  const bool sorts = entries.range().max > kMostUnsortedUpdates;
  if (entries == 0) return offers.add("nothing", {});

  std::vector<Action> actions;
  KernelWriter writer("plain/scatter.cuh");
  if (sorts) {
    const DType offset_type = data.extent().range().max > INT32_MAX ? DType::kInt64 : DType::kInt32;
    const TensorRef targets = temporary(offset_type, {entries});
    const TensorRef sorted = temporary(offset_type, {entries});
    const TensorRef positions = temporary(DType::kInt64, {entries});
    KernelWriter finder("plain/elementwise.cuh");
    finder.index(data.extent());
    define_target(finder, scatter, data, indices, entry_axes);
    finder.output("out", targets, {{0}}, 1);
    finder.line("const auto produce = [=](Index i) {{ return Lanes<Index, 1>{{target_of(i)}}; }};");
    actions = sort_actions(targets, 0, false, sorted, positions);
    actions.insert(actions.begin(), finish_each_vector(finder, offers, entries, 1));
    writer.reads("sorted", sorted, {{0}});
    writer.reads("positions", positions, {{0}});
    writer.line("const auto target_of = [=](Index i) -> Index {{ return sorted.get(i); }};");
    writer.line("const auto update_of = [=](Index i) -> Index {{ return positions.get(i); }};");
  } else {
    define_target(writer, scatter, data, indices, entry_axes);
    writer.line("const auto update_of = [](Index i) {{ return i; }};");
  }
  constexpr int kThreads = 128;
  const int width = vector_width(columns, data.dtype);
  writer.define("data", writer.source().writes(data), slices, {kRawOffset, column_axes}, width);
  writer.reads("updates", updates, {entry_axes, column_axes}, width);
  writer.line("scatter<{}, {}, {}>({}, {}, {}, data, updates, target_of, update_of);",
              reducer_type(scatter.get(attr::kReduction), data.dtype), kThreads, sorts,
              writer.index(entries), writer.index(columns), has_elements(writer, data));
  actions.emplace_back(writer.finish(ceil_div(entries * columns, kThreads * width), kThreads));
  offers.add("ordered", std::move(actions));
}

}  // namespace ingot::cuda

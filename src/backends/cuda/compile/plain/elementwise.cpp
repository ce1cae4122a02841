// Map, iota and pad.
#include <algorithm>

#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

constexpr const char* kHeader = "plain/elementwise.cuh";

// A plain copy keeps every bit, NaN's included, and needs no conversions.
Operation with_copies_as_integers(Operation map) {
  if (map.program.instrs.size() != 1 || map.inputs.size() != 1 ||
      map.program.instrs[0].fn != ScalarFn::kInput || !is_half(map.inputs[0].dtype)) {
    return map;
  }
  map.inputs[0].dtype = map.outputs[0].dtype = DType::kInt16;
  map.program = ScalarProgram::identity(DType::kInt16);
  return map;
}

// Narrower vectors may keep within every operand's rows, which spares a division for each element.
int flat_width(const Operation& map, const Ints& order) {
  const TensorRef& y = map.outputs[0];
  const int widest = vector_width(element_count(y.shape), y.dtype);
  int width = widest;
  for (const auto* tensors : {&map.inputs, &map.outputs}) {
    for (const TensorRef& tensor : *tensors) {
      const std::vector<Run> runs = runs_of(tensor, order);
      if (!runs.empty()) width = std::min(width, vector_width(runs.back().size, y.dtype));
    }
  }
  return width;
}

Launch flat_map(const Offers& offers, const Operation& map, const Ints& order) {
  const TensorRef& y = map.outputs[0];
  const int width = flat_width(map, order);
  KernelWriter writer(kHeader);
  writer.output("out", y, {order}, width, {map.program, map.inputs, -1});
  writer.line("const auto produce = [](Index) {{ return Lanes<int, {}>{{}}; }};", width);
  return finish_each_vector(writer, offers, element_count(y.shape), width);
}

// The innermost axes of `tensor` that act as one, stopping short of any in `taken`.
Ints inner_axes(const TensorRef& tensor, const Ints& taken) {
  Ints axes;
  const Ints order = axes_except(tensor, {});
  Size next_stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (tensor.shape[*axis] == 1 || tensor.strides[*axis] == 0) continue;
    if (tensor.strides[*axis] != next_stride || std::ranges::count(taken, *axis) != 0) break;
    axes.insert(axes.begin(), *axis);
    next_stride = next_stride * tensor.shape[*axis];
  }
  return axes;
}

Launch transposing_map(const Operation& map, int turned, const Ints& rows, const Ints& columns,
                       int bytes) {
  const TensorRef& x = map.inputs[turned];
  const TensorRef& y = map.outputs[0];
  Ints tiled = rows;
  tiled.insert(tiled.end(), columns.begin(), columns.end());
  const Ints batches = axes_except(y, tiled);
  const Size height = count_over(y, rows);
  const Size width = count_over(y, columns);
  // Each further operand is held for the whole tile.
  const int down = vector_width(height, x.dtype, map.inputs.size() > 3 ? 4 : bytes);
  const int across = vector_width(width, y.dtype, bytes);
  constexpr int kThreads = 128;
  const int threads_down = power_of_two_between(ceil_div(height, down).hint(), 1, 16);
  const int threads_across =
      power_of_two_between(ceil_div(width, across).hint(), 1, kThreads / threads_down);

  KernelWriter writer(kHeader);
  writer.reads("x", x, {batches, columns, rows}, down);
  writer.output("out", y, {batches, rows, columns}, across, {map.program, map.inputs, turned});
  writer.line("transposing_map<{}, {}>({}, {}, x, out);", kThreads / threads_across, threads_across,
              writer.index(height), writer.index(width));
  return writer.finish(count_over(y, batches) * ceil_div(width, threads_across * across) *
                           ceil_div(height, kThreads / threads_across * down),
                       kThreads);
}

void offer_transposing(const Offers& offers, const Operation& map) {
  const Ints all_columns = inner_axes(map.outputs[0], {});
  if (all_columns.empty()) return;
  for (int i = 0; i < map.program.input_count(); ++i) {
    const TensorRef& x = map.inputs[i];
    const Ints rows = inner_axes(x, {all_columns.back()});
    if (rows.empty() || x.strides[all_columns.back()] == 0) continue;
    const Ints columns = inner_axes(map.outputs[0], rows);
    // With few elements, smaller tiles shorten each thread's work.
    const bool is_small = element_count(x.shape).hint() < 16 * offers.full_wave();
    return offers.add("transposing", {transposing_map(map, i, rows, columns, is_small ? 8 : 16)},
                      -1e-7);
  }
}

}  // namespace

Launch finish_each_vector(KernelWriter& writer, const Offers& offers, const Size& count, int width,
                          int most_repeats) {
  const int64_t waves = count.hint() / width / offers.full_wave();
  const int threads = waves == 0 ? 128 : 256;
  const int repeats = power_of_two_between(waves / 2, 1, most_repeats);
  writer.line("each_vector<{}, {}>({}, out, produce);", threads, repeats, writer.index(count));
  return writer.finish(ceil_div(count, threads * repeats * width), threads);
}

void offer_map(const Offers& offers) {
  const Operation map = with_copies_as_integers(offers.operation);
  offers.add("flat", {flat_map(offers, map, axes_except(map.outputs[0], {}))});
  offer_transposing(offers, map);
}

void offer_iota(const Offers& offers) {
  const Operation& iota = offers.operation;
  KernelWriter writer(kHeader);
  writer.output("out", iota.outputs[0], {{0}}, 1, Epilogue::of(iota));
  writer.line("const auto produce = [=](int64 i) {{ return Lanes<int64, 1>{{{} + i * {}}}; }};",
              writer.source().size(iota.get(attr::kStart).at(0)),
              writer.source().size(iota.get(attr::kStep).at(0)));
  offers.add("flat", {finish_each_vector(writer, offers, iota.outputs[0].size(0), 1)});
}

void offer_pad(const Offers& offers) {
  const Operation& pad = offers.operation;
  const TensorRef& x = pad.inputs[0];
  const TensorRef& y = pad.outputs[0];
  const Sizes& before = pad.get(attr::kBefore);
  const Ints order = axes_except(y, {});
  expect(!order.empty(), "an axis to pad");
  const int64_t last = order.back();
  const int width = vector_width(y.shape[last], y.dtype);
  const bool moves_whole =
      is_multiple_of(x.shape[last], width) && is_multiple_of(before[last], width);

  KernelWriter writer(kHeader);
  writer.reads("x", x, each_alone(order), moves_whole ? width : 1);
  writer.output("out", y, {order}, width, Epilogue::of(pad));
  writer.line("const auto produce = [=](Index i) {{");
  std::string is_inside = "true";
  std::string outer;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    writer.line("  const Index at{} = take_coordinate(i, {}) - {};", *axis,
                writer.index(y.shape[*axis]), writer.index(before[*axis]));
    if (*axis == last) continue;
    outer.insert(0, fmt::format(", at{}", *axis));
    if (x.shape[*axis] == y.shape[*axis]) continue;
    is_inside += fmt::format(" & is_within(at{}, {})", *axis, writer.index(x.shape[*axis]));
  }
  writer.line("  return load_padded<{}>(x, scalar::cast<{}>({}), {}, at{}, {}{});", width,
              value_type(x.dtype), double_literal(pad.get(attr::kFill)), is_inside, last,
              writer.index(x.shape[last]), outer);
  writer.line("}};");
  offers.add("flat", {finish_each_vector(writer, offers, element_count(y.shape), width)});
}

}  // namespace ingot::cuda

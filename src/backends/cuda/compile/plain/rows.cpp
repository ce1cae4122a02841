// Softmax, norm and recurrent layers.
#include <algorithm>

#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

struct RowShape {
  int width = 1;
  int team = 32;
  int items = 0;
  int rows = 1;  // that a team takes

  int threads() const { return team > 32 ? team : 128; }
  // Left alone, the compiler takes more registers for two rows than it needs.
  int residents() const { return rows == 2 ? 512 / threads() : 1; }
  std::string name() const {
    return fmt::format("team{}_items{}{}", team, items,
                       rows > 1 ? fmt::format("_rows{}", rows) : "");
  }
};

// Gives each thread about `wanted_items` vectors.
RowShape choose_shape(const Operation& operation, int wanted_items) {
  const TensorRef& x = operation.inputs[0];
  const Size& length = x.size(-1);
  RowShape shape;
  shape.width = vector_width(length, x.dtype);
  const int64_t typical = ceil_div(length, shape.width).hint();
  const int64_t most = length.range().max / shape.width;
  const int64_t threads = (typical + wanted_items - 1) / wanted_items;
  shape.team = threads <= 32 ? power_of_two_between(threads, 1, 32)
                             : static_cast<int>(std::min<int64_t>((threads + 31) / 32 * 32, 1024));
  // Every operand is held too, and a large block leaves each thread few registers.
  const int registers_each = static_cast<int>(operation.inputs.size() + 2) *
                             std::max(1, shape.width * size_of(x.dtype) / 4);
  const int64_t most_items = std::min(16, (shape.team > 512 ? 48 : 96) / registers_each);
  if (most <= most_items * shape.team)
    shape.items = static_cast<int>(ceil_div(most, shape.team).value());
  return shape;
}

// Whether the epilogue has operands, and all are the same for every row.
bool repeats_operands(const Operation& operation) {
  const auto operands = std::span(operation.inputs).subspan(operation.own_input_count());
  return !operands.empty() && std::ranges::all_of(operands, [](const TensorRef& operand) {
    for (int axis = 0; axis + 1 < operand.rank(); ++axis) {
      if (operand.size(axis) != 1 && operand.stride(axis) != 0) return false;
    }
    return true;
  });
}

Indexing by_rows(const TensorRef& x) {
  return {axes_except(x, {x.rank() - 1}), {x.rank() - 1}};
}

// `call` writes the line that calls the template, given its first two arguments.
template <typename Call>
void offer_rows(const Offers& offers, const RowShape& shape, Call call) {
  const Operation& operation = offers.operation;
  const TensorRef& x = operation.inputs[0];
  const Indexing indexing = by_rows(x);
  const Size rows = count_over(x, indexing[0]);
  KernelWriter writer("plain/rows.cuh");
  writer.reads("x", x, indexing, shape.width);
  writer.output("out", operation.outputs[0], indexing, shape.width, Epilogue::of(operation));
  call(writer, writer.index(rows) + ", " + writer.index(x.size(-1)));
  const int rows_per_block = shape.threads() / shape.team * shape.rows;
  const Size blocks = unless_empty(ceil_div(rows, rows_per_block), x.size(-1));
  offers.add(shape.name(), {writer.finish(blocks, shape.threads(), shape.residents())},
             offers.seconds_to_start(blocks));
}

std::vector<RowShape> usual_shapes(const Operation& operation) {
  return {choose_shape(operation, 4), choose_shape(operation, 1)};
}

// Loading a quantiser's scales takes longer than the row itself, unless rows share them.
std::vector<RowShape> norm_shapes(const Offers& offers) {
  const Operation& norm = offers.operation;
  std::vector<RowShape> shapes = usual_shapes(norm);
  const RowShape wide = shapes.front();
  const int64_t threads = count_over(norm.inputs[0], by_rows(norm.inputs[0])[0]).hint() * wide.team;
  if (wide.items == 0 || wide.items > 4 || wide.team > 256 || threads < offers.full_wave() / 2 ||
      !repeats_operands(norm)) {
    return shapes;
  }
  for (const int rows : {2, 4}) shapes.emplace_back(wide).rows = rows;
  return shapes;
}

const char* cell_type(Cell cell) {
  static constexpr const char* kNames[] = {"LstmCell", "GruCell", "SimpleCell<false>",
                                           "SimpleCell<true>"};
  return kNames[static_cast<int>(cell)];
}

Launch recurrent_launch(const Operation& layer, int blocks) {
  constexpr int kThreads = 512;
  const TensorRef& every_h = layer.outputs[0];
  const Size& sequences = every_h.size(1);
  const Size& units = every_h.size(2);
  const bool has_c = layer.get(attr::kCell) == Cell::kLstm;
  const int width = vector_width(units, every_h.dtype, 8);
  const TensorRef state = temporary(compute_type(every_h.dtype), {sequences, 3, units});
  const Indexing matrix = each_alone({0, 1});
  const Indexing cube = each_alone({0, 1, 2});

  KernelWriter writer("plain/recurrent.cuh");
  writer.reads("inputs", layer.inputs[0], cube);
  writer.reads("weight", layer.inputs[1], matrix, width);
  writer.reads("bias", layer.inputs[2], {{0}});
  writer.reads("first_h", layer.inputs[3], matrix);
  writer.writes("state", state, cube);
  writer.writes("wide_state", state, cube, width);
  writer.writes("every_h", every_h, cube);
  writer.writes("last_h", layer.outputs[1], matrix);
  if (has_c) {
    writer.reads("first_c", layer.inputs[4], matrix);
    writer.writes("last_c", layer.outputs[2], matrix);
  }
  writer.line("const auto load_first = [=](Index b, Index unit, auto& h, auto& c) {{");
  writer.line("  h = first_h.get(b, unit); {} }};", has_c ? "c = first_c.get(b, unit);" : "");
  writer.line("const auto store_last = [=](Index b, Index unit, auto h, auto c) {{");
  writer.line("  last_h.set(h, b, unit); {} }};", has_c ? "last_c.set(c, b, unit);" : "");
  writer.line("recur<{}, {}, {}, {}>({}, {},", cell_type(layer.get(attr::kCell)), blocks, kThreads,
              layer.get(attr::kReverse), writer.index(every_h.size(0)), writer.index(units));
  writer.line("    inputs, weight, bias, state, wide_state, every_h, load_first, store_last);");
  Launch launch = writer.finish(sequences * blocks, kThreads);
  launch.cluster[0] = blocks;
  return launch;
}

}  // namespace

void offer_softmax(const Offers& offers) {
  const Operation& softmax = offers.operation;
  for (const RowShape& shape : usual_shapes(softmax)) {
    offer_rows(offers, shape, [&](KernelWriter& writer, const std::string& sizes) {
      writer.line("softmax<{}, {}, {}, {}, {}, {}>({}, x, out);", shape.team, shape.threads(),
                  shape.items, softmax.get(attr::kLog), softmax.get(attr::kZeroEmptyRows),
                  is_half(softmax.inputs[0].dtype), sizes);
    });
  }
}

void offer_norm(const Offers& offers) {
  const Operation& norm = offers.operation;
  const bool has_second = norm.outputs.size() > 1;
  for (const RowShape& shape : norm_shapes(offers)) {
    offer_rows(offers, shape, [&](KernelWriter& writer, const std::string& sizes) {
      writer.reads("weight", norm.inputs[1], {{0}}, shape.width);
      writer.reads("bias", norm.inputs[2], {{0}}, shape.width);
      if (has_second)
        writer.output("second", norm.outputs[1], by_rows(norm.inputs[0]), shape.width);
      writer.line("normalize<{}, {}, {}, {}, {}, {}>({}, {}, x, weight, bias, out{});", shape.team,
                  shape.threads(), shape.items, shape.rows, norm.get(attr::kCentered),
                  norm.inputs[1].is_constant() && norm.inputs[2].is_constant(), sizes,
                  double_literal(norm.get(attr::kEpsilon)), has_second ? ", second" : "");
    });
  }
}

void offer_recurrent(const Offers& offers) {
  offers.add("block", {recurrent_launch(offers.operation, 1)});
  if (offers.target.architecture >= 90 && offers.operation.outputs[0].size(2).hint() > 32) {
    offers.add("cluster", {recurrent_launch(offers.operation, 8)}, -1e-7);
  }
}

}  // namespace ingot::cuda

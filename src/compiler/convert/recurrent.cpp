// LSTM, GRU and plain recurrent layers, and their cells.
#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

struct LayerWeights {
  Tensor input;
  Tensor hidden;
  Tensor input_bias;  // the biases may be unset
  Tensor hidden_bias;
};

// Gives every hidden state, and then the last of each of `states`.
Tensors run_layer(Cell cell, bool reverse, const Tensor& x, const LayerWeights& weights,
                  const Tensors& states) {
  const Tensor bias =
      weights.hidden_bias ? weights.hidden_bias : x.full({weights.hidden.size(0)}, 0);
  std::vector<Value> inputs = {linear(x, weights.input, weights.input_bias).value(),
                               weights.hidden.value(), bias.value()};
  for (const Tensor& state : states) inputs.push_back(state.value());
  const Node& node = x.builder().recurrent(cell, reverse, std::move(inputs));
  Tensors results;
  for (int i = 0; i < node.results.size(); ++i) results.push_back(x.with(node.result(i)));
  return results;
}

Tensors initial_states(Call& c) {
  return c.variant<Cell>() == Cell::kLstm ? c.tensors("hx") : Tensors{c.tensor("hx")};
}

LayerWeights weights_of(Call& c, int number) {
  const Tensors all = c.tensors("params");
  const int count = c.flag("has_biases") ? 4 : 2;
  const int64_t layers = c.integer("num_layers") * (c.flag("bidirectional") ? 2 : 1);
  if (all.size() != count * layers) refuse("Ingot's LSTM has no projection");
  const int first = count * number;
  if (count == 2) return {all[first], all[first + 1]};
  return {all[first], all[first + 1], all[first + 2], all[first + 3]};
}

Tensors stacked_layers(Call& c) {
  if (c.has("batch_sizes")) refuse("it takes a packed sequence");
  const double dropout = c.real("dropout");
  if (c.flag("train") && dropout != 0)
    refuse("with dropout it draws from PyTorch's random generator");
  // On the CPU, the export gives an LSTM's last states one axis more than they have.
  if (c.variant<Cell>() == Cell::kLstm) c.distrust_record();
  const Tensors initial = initial_states(c);
  const int directions = c.flag("bidirectional") ? 2 : 1;

  Tensor x = c.flag("batch_first") ? c.self().transpose(0, 1) : c.self();
  std::vector<Tensors> last(initial.size());
  for (int layer = 0; layer < c.integer("num_layers"); ++layer) {
    Tensors outputs;
    for (int direction = 0; direction < directions; ++direction) {
      const int number = layer * directions + direction;
      Tensors states;
      for (const Tensor& state : initial) states.push_back(state.select(0, number));
      const Tensors results =
          run_layer(c.variant<Cell>(), direction == 1, x, weights_of(c, number), states);
      outputs.push_back(results[0]);
      for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[1 + i]);
    }
    x = concat(outputs, -1);
  }
  Tensors results = {c.flag("batch_first") ? x.transpose(0, 1) : x};
  for (const Tensors& states : last) results.push_back(stack(states, 0));
  return results;
}

// One step needs no loop, and written out it fuses with its neighbours.
Tensors single_step(Call& c) {
  const Tensors states = initial_states(c);
  const Tensor hidden = states.at(0);
  const Tensor from_input = linear(c.self(), c.tensor("w_ih"), c.optional_tensor("b_ih")).widened();
  const Tensor from_hidden = linear(hidden, c.tensor("w_hh"), c.optional_tensor("b_hh")).widened();
  const Tensor sum = from_input + from_hidden;
  const auto part = [&](const Tensor& x, int i) {
    return x.slice(-1, hidden.size(-1) * i, hidden.size(-1));
  };
  const auto gate = [&](int i) { return part(sum, i).apply(ScalarFn::kSigmoid); };
  switch (c.variant<Cell>()) {
    case Cell::kLstm: {
      const Tensor memory =
          gate(1) * states.at(1).widened() + gate(0) * part(sum, 2).apply(ScalarFn::kTanh);
      return {(gate(3) * memory.apply(ScalarFn::kTanh)).to(hidden.dtype()),
              memory.to(hidden.dtype())};
    }
    case Cell::kGru: {
      const Tensor next =
          (part(from_input, 2) + gate(0) * part(from_hidden, 2)).apply(ScalarFn::kTanh);
      return {(next + gate(1) * (hidden.widened() - next)).to(hidden.dtype())};
    }
    case Cell::kTanh: return {sum.apply(ScalarFn::kTanh).to(hidden.dtype())};
    default: return {sum.apply(ScalarFn::kRelu).to(hidden.dtype())};
  }
}

}  // namespace

void add_recurrent_converters(ConverterTable& table) {
  constexpr std::pair<const char*, Cell> kCells[] = {{"lstm", Cell::kLstm},
                                                     {"gru", Cell::kGru},
                                                     {"rnn_tanh", Cell::kTanh},
                                                     {"rnn_relu", Cell::kRelu}};
  for (const auto& [name, cell] : kCells) {
    table.add(name, stacked_layers, cell);
    table.add(fmt::format("{}_cell", name), single_step, cell);
  }
}

}  // namespace ingot::frontend

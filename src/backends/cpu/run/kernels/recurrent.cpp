// LSTM, GRU and plain recurrent layers, given their inputs already projected.
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/dot.h"
#include "backends/cpu/run/kernels/loop_nest.h"
#include "backends/cpu/run/tile_functions.h"

namespace ingot::cpu {
namespace {

constexpr int kMostGates = 4;
// A task takes this many hidden units, whose weights then serve the whole batch from the cache.
constexpr int64_t kUnits = 32;

enum Input { kProjected, kWeight, kBias, kFirstHidden, kFirstCell };
enum Output { kEveryHidden, kLastHidden, kLastCell };

int gate_count(Cell cell) {
  return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1;
}

// The last two axes.
Tile matrix_of(const TensorView& tensor, int64_t offset = 0) {
  const int last = tensor.rank - 1;
  return tile_of(tensor, offset, last > 0 ? tensor.strides[last - 1] : 0, tensor.strides[last]);
}

template <typename T>
class Recurrence {
 public:
  Recurrence(const KernelCall& call, Cell cell)
      : call_(call),
        cell_(cell),
        gates_(gate_count(cell)),
        batch_(call.input(kFirstHidden).shape[0]),
        width_(call.input(kFirstHidden).shape[1]) {}

  Status run(bool is_reversed) {
    INGOT_TRY(load());
    const int64_t length = call_.input(kProjected).shape[0];
    const int64_t blocks_per_task = items_per_task(kUnits * gates_ * width_ * batch_ / 2);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t time = is_reversed ? length - 1 - step : step;
      call_.pool.for_each_range(width_, kUnits * blocks_per_task,
                                [&](int64_t begin, int64_t end, int) {
                                  for (int64_t unit = begin; unit < end; unit += kUnits) {
                                    for (int64_t item = 0; item < batch_; ++item) {
                                      advance(time, item, unit, std::min(kUnits, end - unit));
                                    }
                                  }
                                });
      std::swap(hidden_, next_hidden_);
      const TensorView& every = call_.output(kEveryHidden);
      store_state(hidden_, matrix_of(every, time * every.strides[0]));
    }
    store_state(hidden_, matrix_of(call_.output(kLastHidden)));
    if (cell_ == Cell::kLstm) store_state(cells_, matrix_of(call_.output(kLastCell)));
    return {};
  }

 private:
  using Gates = T[kMostGates][kUnits];

  Status load() {
    const int64_t state = batch_ * width_;
    const int64_t rows = gates_ * width_;
    const Tile weight = matrix_of(call_.input(kWeight));
    const int64_t weight_copy = is_rows_of<T>(weight, width_) ? 0 : rows * width_;
    INGOT_TRY(call_.scratch.reserve(0, (3 * state + rows + weight_copy) * sizeof(T)));
    T* memory = call_.scratch.template shared<T>();
    hidden_ = {memory, width_};
    next_hidden_ = {memory + state, width_};
    cells_ = {memory + 2 * state, width_};
    bias_ = read_rows(call_.isa, matrix_of(call_.input(kBias)), 1, rows, memory + 3 * state).data;
    weight_ = read_rows(call_.isa, weight, rows, width_, memory + 3 * state + rows);
    load_tile(call_.isa, matrix_of(call_.input(kFirstHidden)), hidden_, batch_, width_);
    if (cell_ == Cell::kLstm) {
      load_tile(call_.isa, matrix_of(call_.input(kFirstCell)), cells_, batch_, width_);
    }
    return {};
  }

  void store_state(Rows<T> state, const Tile& to) const {
    store_tile(call_.isa, state, to, batch_, width_);
  }

  void activate(ScalarFn fn, T* values, int64_t count) const {
    constexpr DType kDType = kDTypeOf<T>;
    const TileFunction function = kDType == DType::kFloat32
                                      ? INGOT_FOR_ISA(call_.isa, find_vector_function)(fn, kDType)
                                      : find_scalar_function(fn, kDType);
    const TileValues row{values, 0, 1};
    function({row, {row, row, row}, 1, count, fn, kDType});
  }

  // Takes `count` units of one item of the batch a step on.
  void advance(int64_t time, int64_t item, int64_t unit, int64_t count) const {
    const TensorView& projected = call_.input(kProjected);
    const int64_t stride = projected.strides[2];
    const int64_t offset =
        time * projected.strides[0] + item * projected.strides[1] + unit * stride;
    Gates gates;
    load_tile<T>(call_.isa, tile_of(projected, offset, width_ * stride, stride), {gates[0], kUnits},
                 gates_, count);

    T recurrent[kUnits];
    for (int gate = 0; gate < gates_; ++gate) {
      const int64_t row = gate * width_ + unit;
      dot_each_row<T>(call_.isa, {weight_[row], weight_.pitch}, count, width_, hidden_[item],
                      recurrent);
      // A GRU's reset gate scales what the state adds to its last gate.
      const bool is_reset = cell_ == Cell::kGru && gate == 2;
      for (int64_t k = 0; k < count; ++k) {
        gates[gate][k] += (recurrent[k] + bias_[row + k]) * (is_reset ? gates[0][k] : 1);
      }
      activate(activation_of(gate), gates[gate], count);
    }
    update_state(gates, item, unit, count);
  }

  ScalarFn activation_of(int gate) const {
    if (cell_ == Cell::kRelu) return ScalarFn::kRelu;
    return cell_ == Cell::kTanh || gate == 2 ? ScalarFn::kTanh : ScalarFn::kSigmoid;
  }

  void update_state(const Gates& gates, int64_t item, int64_t unit, int64_t count) const {
    T* next = next_hidden_[item] + unit;
    if (cell_ == Cell::kLstm) {
      const auto& [input, forget, candidate, output] = gates;
      T* cell = cells_[item] + unit;
      for (int64_t k = 0; k < count; ++k) {
        next[k] = cell[k] = forget[k] * cell[k] + input[k] * candidate[k];
      }
      activate(ScalarFn::kTanh, next, count);
      for (int64_t k = 0; k < count; ++k) next[k] *= output[k];
    } else if (cell_ == Cell::kGru) {
      const T* update = gates[1];
      const T* candidate = gates[2];
      const T* previous = hidden_[item] + unit;
      for (int64_t k = 0; k < count; ++k) {
        next[k] = (previous[k] - candidate[k]) * update[k] + candidate[k];
      }
    } else {
      std::copy_n(gates[0], count, next);
    }
  }

  const KernelCall& call_;
  Cell cell_;
  int gates_;
  int64_t batch_;
  int64_t width_;
  Rows<T> weight_;
  const T* bias_ = nullptr;
  Rows<T> hidden_;
  Rows<T> next_hidden_;
  Rows<T> cells_;
};

class RecurrentKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    cell_ = static_cast<Cell>(setup.step.attributes().integer("cell"));
    is_reversed_ = setup.step.attributes().integer("reverse") != 0;
    return {};
  }

  bool suits(const Operands& operands) const override {
    const int states = cell_ == Cell::kLstm ? 2 : 1;
    if (operands.input_count() != kFirstHidden + states) return false;
    if (operands.output_count() != kLastHidden + states) return false;
    const TensorView& every = operands.output(kEveryHidden);
    if (every.rank != 3) return false;
    const int64_t batch = every.shape[1];
    const int64_t width = every.shape[2];
    for (int state = 0; state < states; ++state) {
      if (!has_shape(operands.input(kFirstHidden + state), {batch, width}) ||
          !has_shape(operands.output(kLastHidden + state), {batch, width})) {
        return false;
      }
    }
    const int64_t rows = gate_count(cell_) * width;
    return has_shape(operands.input(kProjected), {every.shape[0], batch, rows}) &&
           has_shape(operands.input(kWeight), {rows, width}) &&
           has_shape(operands.input(kBias), {rows});
  }

  Status run(const KernelCall& call) const override {
    if (call.output().dtype == DType::kFloat64) {
      return Recurrence<double>(call, cell_).run(is_reversed_);
    }
    return Recurrence<float>(call, cell_).run(is_reversed_);
  }

 private:
  Cell cell_ = Cell::kLstm;
  bool is_reversed_ = false;
};

}  // namespace

Status make_recurrent(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<RecurrentKernel>(setup, kernel);
}

}  // namespace ingot::cpu

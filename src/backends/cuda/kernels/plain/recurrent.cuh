// A recurrent layer: a cluster for each sequence, and a warp for each hidden unit in turn.
#pragma once

#include "plain/cluster.cuh"
#include "plain/reducers.cuh"

// A cell gives the next h from the projected input, the recurrent term and its own last state.
struct LstmCell {
  static constexpr int kGates = 4;

  template <typename T>
  static INGOT_DEVICE T step(const T* input, const T* recurrent, T /*h*/, T& c) {
    const auto gate = [&](int i) { return input[i] + recurrent[i]; };
    c = scalar::sigmoid(gate(1)) * c + scalar::sigmoid(gate(0)) * tanh(gate(2));
    return scalar::sigmoid(gate(3)) * tanh(c);
  }
};

struct GruCell {
  static constexpr int kGates = 3;

  template <typename T>
  static INGOT_DEVICE T step(const T* input, const T* recurrent, T h, T& /*c*/) {
    const T reset = scalar::sigmoid(input[0] + recurrent[0]);
    const T update = scalar::sigmoid(input[1] + recurrent[1]);
    const T fresh = tanh(input[2] + reset * recurrent[2]);
    return fresh + update * (h - fresh);
  }
};

template <bool kIsRelu>
struct SimpleCell {
  static constexpr int kGates = 1;

  template <typename T>
  static INGOT_DEVICE T step(const T* input, const T* recurrent, T /*h*/, T& /*c*/) {
    return kIsRelu ? scalar::relu(input[0] + recurrent[0]) : tanh(input[0] + recurrent[0]);
  }
};

// One unit's recurrent terms, which every lane of the warp gets.
template <int kGates, typename Weight, typename LoadH, typename T>
INGOT_DEVICE void multiply_state(Index unit, Index units, Weight weight, LoadH load_h, T* sums) {
#pragma unroll 2
  for (Index k = threadIdx.x % 32 * Weight::kWidth; k < units; k += 32 * Weight::kWidth) {
    const auto h = load_h(k);
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      const auto weights = weight.load(gate * units + unit, k);
#pragma unroll
      for (int lane = 0; lane < Weight::kWidth; ++lane) sums[gate] += weights[lane] * h[lane];
    }
  }
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) sums[gate] = combine_in_team<Sum<T>, 32>(sums[gate]);
}

// state(sequence, slot, unit) is scratch, with h in slots 0 and 1 by turns and c in slot 2;
// `wide_state` reads it as vectors. `load_first` and `store_last` move one unit's h and c.
template <typename Cell, int kBlocks, int kThreads, bool kReverse, typename Inputs, typename Weight,
          typename Bias, typename State, typename WideState, typename EveryH, typename LoadFirst,
          typename StoreLast>
INGOT_DEVICE void recur(Index steps, Index units, Inputs inputs, Weight weight, Bias bias,
                        State state, WideState wide_state, EveryH every_h, LoadFirst load_first,
                        StoreLast store_last) {
  using T = typename State::Value;
  constexpr int kCellSlot = 2;
  const Index sequence = blockIdx.x / kBlocks;
  const int thread = blockIdx.x % kBlocks * kThreads + threadIdx.x;
  start();
  for (Index unit = thread; unit < units; unit += kBlocks * kThreads) {
    T h, c = 0;
    load_first(sequence, unit, h, c);
    state.set(h, sequence, 0, unit);
    state.set(c, sequence, kCellSlot, unit);
  }
  sync_cluster<kBlocks>();
  for (Index step = 0; step < steps; ++step) {
    const Index time = kReverse ? steps - 1 - step : step;
    const int slot = step % 2;
    for (Index unit = thread / 32; unit < units; unit += kBlocks * kThreads / 32) {
      T input[Cell::kGates], recurrent[Cell::kGates];
#pragma unroll
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        input[gate] = inputs.get(time, sequence, gate * units + unit);
        recurrent[gate] = thread % 32 == 0 ? bias.get(gate * units + unit) : 0;
      }
      T h = state.get(sequence, slot, unit);
      T c = state.get(sequence, kCellSlot, unit);
      multiply_state<Cell::kGates>(
          unit, units, weight, [&](Index k) { return wide_state.load(sequence, slot, k); },
          recurrent);
      if (thread % 32 != 0) continue;
      h = Cell::step(input, recurrent, h, c);
      state.set(h, sequence, 1 - slot, unit);
      state.set(c, sequence, kCellSlot, unit);
      every_h.set(h, time, sequence, unit);
    }
    sync_cluster<kBlocks>();
  }
  for (Index unit = thread; unit < units; unit += kBlocks * kThreads) {
    store_last(sequence, unit, state.get(sequence, steps % 2, unit),
               state.get(sequence, kCellSlot, unit));
  }
}

// A linear layer on a few rows, which takes as long as its weights take to read. A block has a run
// of the result's columns. It starts to fetch their weights before its input exists, normalises
// that input if asked to, and keeps its sums in shared memory until the epilogue.
//
// Config has kThreads, kRows, kDepth, kBlocks, kColumns (the most of a block, in whole tiles),
// kTeam (warps that divide a tile's depth), kStages (of the ring) and kMatrices (two in a gated
// layer).
#pragma once

#include "decode/quantized_weights.cuh"

struct NoNorm {
  static constexpr bool kConstant = true;
};

template <bool kIsCentered, bool kIsConstant, typename Weight, typename Bias>
struct RowNorm {
  static constexpr bool kCentered = kIsCentered, kConstant = kIsConstant;
  Weight weight;
  Bias bias;
  float epsilon;
};

template <bool kCentered, bool kConstant, typename Weight, typename Bias>
INGOT_DEVICE auto row_norm(Weight weight, Bias bias, float epsilon) {
  return RowNorm<kCentered, kConstant, Weight, Bias>{weight, bias, epsilon};
}

// A thread's share of a row of the input. Pieces past its end are zeros.
template <typename Config, int kPerPiece>
struct RowShare {
  static constexpr int kPieces = Config::kDepth / kPerPiece;
  static constexpr int kCount = (kPieces + Config::kThreads - 1) / Config::kThreads;

  Lanes<float, kPerPiece> values[kCount];

  static INGOT_DEVICE int piece(int i) { return threadIdx.x + i * Config::kThreads; }

  template <typename X, typename... Row>
  INGOT_DEVICE void load(X x, Row... row) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto stored = x.load_or_zero(piece(i) < kPieces, row..., piece(i) * kPerPiece);
#pragma unroll
      for (int lane = 0; lane < kPerPiece; ++lane) values[i].at[lane] = stored[lane];
    }
  }

  template <typename Term>
  INGOT_DEVICE float average(Term term) const {
    float sum = 0;
#pragma unroll
    for (int n = 0; n < kCount * kPerPiece; ++n) {
      if (piece(n / kPerPiece) < kPieces) sum += term(values[n / kPerPiece][n % kPerPiece]);
    }
    return combine_in_team<Sum<float>, Config::kThreads>(sum) * (1.0F / Config::kDepth);
  }

  template <typename Norm>
  INGOT_DEVICE void normalize(const Norm& norm, const RowShare& weight, const RowShare& bias) {
    const float mean = Norm::kCentered ? average([](float value) { return value; }) : 0;
    const float factor = rsqrtf(
        average([=](float value) { return (value - mean) * (value - mean); }) + norm.epsilon);
#pragma unroll
    for (int n = 0; n < kCount * kPerPiece; ++n) {
      const int i = n / kPerPiece, lane = n % kPerPiece;
      values[i].at[lane] =
          fmaf((values[i][lane] - mean) * factor, weight.values[i][lane], bias.values[i][lane]);
    }
  }
};

// Adds each of a tile's columns over the warp. Lanes 8 * c onwards get column c.
template <int kRows>
INGOT_DEVICE float total_of_tile(const float (&sums)[kTileColumns][kRows], int row) {
  const auto fold = [](float low, float high, int mask) {
    const bool is_high = (threadIdx.x & mask) != 0;
    return (is_high ? high : low) + from_lane_xor(is_high ? low : high, mask);
  };
  const float total =
      fold(fold(sums[0][row], sums[2][row], 16), fold(sums[1][row], sums[3][row], 16), 8);
  return combine_in_warp<Sum<float>, 1, 8>(total);
}

template <typename Config, typename Format>
struct StreamedLayer {
  static constexpr int kVectors = Config::kDepth / Format::kPerVector;
  static constexpr int kTeams = Config::kThreads / 32 / Config::kTeam;
  static constexpr int kTiles = Config::kMatrices * Config::kColumns / kTileColumns;
  static constexpr int kStepsPerTile = (kVectors + 32 * Config::kTeam - 1) / (32 * Config::kTeam);
  static constexpr int kSteps = (kTiles + kTeams - 1) / kTeams * kStepsPerTile;

  struct Memory {
    typename Format::template Slot<Config::kThreads> ring[Config::kStages];
    typename Format::template Activations<kVectors> x[Config::kRows];
    float sums[Config::kTeam][Config::kRows][kTiles * kTileColumns];
  };

  // What a thread does in one step.
  struct Place {
    int tile, vector;

    INGOT_DEVICE explicit Place(unsigned step)
        : tile(step / kStepsPerTile * kTeams + threadIdx.x / (32 * Config::kTeam)),
          vector(step % kStepsPerTile * 32 * Config::kTeam + threadIdx.x % (32 * Config::kTeam)) {}
  };

  Memory& memory;
  const Format (&matrices)[Config::kMatrices];
  Index first_column;
  int columns;  // of this block

  // A gated layer's tile has the same columns of both matrices.
  INGOT_DEVICE Index column_at(int tile, int place) const {
    const int own = (tile * kTileColumns + place) / Config::kMatrices;
    return first_column + at_most(own, columns - 1);
  }

  INGOT_DEVICE bool has_work(Place at) const {
    return at.tile * kTileColumns < columns * Config::kMatrices && at.vector < kVectors;
  }

  INGOT_DEVICE void request(int step, int stage) const {
    if (const Place at(step); has_work(at)) {
#pragma unroll
      for (int place = 0; place < kTileColumns; ++place) {
        matrices[place % Config::kMatrices].request(memory.ring[stage], place,
                                                    column_at(at.tile, place), at.vector);
      }
    }
    end_copy_group();
  }

  // Waits for the input, and runs `meanwhile` while it loads.
  template <typename X, typename Norm, typename Meanwhile>
  INGOT_DEVICE void take_input(X x, Norm norm, Meanwhile meanwhile) const {
    constexpr bool kNormalizes = !kIsSame<Norm, NoNorm>;
    RowShare<Config, Format::kPerPiece> weight, bias, shares[Config::kRows];
    if constexpr (!Norm::kConstant) wait_for_inputs();
    if constexpr (kNormalizes) {
      weight.load(norm.weight);
      bias.load(norm.bias);
    }
    if constexpr (Norm::kConstant) wait_for_inputs();
#pragma unroll
    for (int row = 0; row < Config::kRows; ++row) shares[row].load(x, row);
    meanwhile();
#pragma unroll
    for (int row = 0; row < Config::kRows; ++row) {
      auto& share = shares[row];
      if constexpr (kNormalizes) share.normalize(norm, weight, bias);
#pragma unroll
      for (int i = 0; i < share.kCount; ++i) memory.x[row].put(share.piece(i), share.values[i]);
    }
  }

  INGOT_DEVICE void multiply() const {
    int stage = 0;
#pragma unroll 1
    for (int first = 0; first < kSteps; first += kStepsPerTile) {
      float sums[kTileColumns][Config::kRows] = {};
#pragma unroll 2
      for (int step = first; step < first + kStepsPerTile; ++step) {
        wait_for_copy_groups<Config::kStages - 1>();
        __syncwarp();
        if (const Place at(step); has_work(at)) {
#pragma unroll
          for (int place = 0; place < kTileColumns; ++place) {
            matrices[place % Config::kMatrices].multiply(memory.ring[stage], place,
                                                         column_at(at.tile, place), at.vector,
                                                         memory.x, sums[place]);
          }
        }
        __syncwarp();
        request(step + Config::kStages, stage);
        stage = stage + 1 == Config::kStages ? 0 : stage + 1;
      }
      keep(Place(first).tile, sums);
    }
  }

  INGOT_DEVICE void keep(int tile, const float (&sums)[kTileColumns][Config::kRows]) const {
    const int member = threadIdx.x / 32 % Config::kTeam;
#pragma unroll
    for (int row = 0; row < Config::kRows; ++row) {
      const float total = total_of_tile(sums, row);
      if (threadIdx.x % 8 == 0 && tile < kTiles) {
        memory.sums[member][row][tile * kTileColumns + threadIdx.x % 32 / 8] = total;
      }
    }
  }

  INGOT_DEVICE float sum(int row, int own_column, int matrix) const {
    float total = 0;
#pragma unroll
    for (int member = 0; member < Config::kTeam; ++member) {
      total += memory.sums[member][row][own_column * Config::kMatrices + matrix];
    }
    return total;
  }
};

// `give_gate(operands, sum)` hands the second matrix's sum to the epilogue.
template <typename Config, typename Format, typename X, typename Norm, typename Out,
          typename GiveGate>
INGOT_DEVICE void streamed_layer(const Format (&matrices)[Config::kMatrices], Index columns, X x,
                                 Norm norm, Out out, GiveGate give_gate) {
  using Layer = StreamedLayer<Config, Format>;
  static_assert(sizeof(typename Layer::Memory) <= Config::kSharedBytes);
  extern __shared__ uint4 dynamic_shared[];
  const Index block = blockIdx.x;
  const Index each = columns / Config::kBlocks, left_over = columns % Config::kBlocks;
  const Index first_column = block * each + at_most(block, left_over);
  const Layer layer = {*reinterpret_cast<typename Layer::Memory*>(dynamic_shared), matrices,
                       first_column, static_cast<int>(block < left_over ? each + 1 : each)};
  release_next_kernel();
#pragma unroll
  for (int step = 0; step < Config::kStages; ++step) layer.request(step, step);

  constexpr int kResults = Config::kRows * Config::kColumns;
  const auto fetch = [&](int result) {
    return out.fetch(result / Config::kColumns,
                     at_most(first_column + result % Config::kColumns, columns - 1));
  };
  typename Out::Operands operands = {};
  layer.take_input(x, norm, [&] {
    if (threadIdx.x < kResults) operands = fetch(threadIdx.x);
  });
  __syncthreads();
  layer.multiply();
  __syncthreads();

  for (int result = threadIdx.x; result < kResults; result += Config::kThreads) {
    const int row = result / Config::kColumns, own = result % Config::kColumns;
    if (own >= layer.columns) continue;
    if (result >= Config::kThreads) operands = fetch(result);
    if constexpr (Config::kMatrices == 2) give_gate(operands, layer.sum(row, own, 1));
    out.store(Lanes<float, 1>{layer.sum(row, own, 0)}, operands, row, first_column + own);
  }
}

// Row statistics that one product's epilogue leaves for a later one, in place of a norm kernel.
// They are float [parts, rows, 2]: the sum and the sum of squares of each 32 columns of a row.
#pragma once

#include "gemm/epilogue.cuh"

// The four threads that share a row call each of these together.

template <int kParts>
__device__ __forceinline__ float2 load_moments(const float* moments, int64 rows, int row) {
  float2 total = {0, 0};
#pragma unroll
  for (int first = 0; first < kParts; first += 4) {
    const int part = first + threadIdx.x % 4;
    if (part < kParts) {
      const float2 moment = reinterpret_cast<const float2*>(moments)[part * rows + row];
      total.x += moment.x;
      total.y += fabsf(moment.y);  // free, and keeps the tuner's random data meaningful
    }
  }
#pragma unroll
  for (int lanes = 1; lanes < 4; lanes *= 2) {
    total.x += __shfl_xor_sync(0xffffffff, total.x, lanes);
    total.y += __shfl_xor_sync(0xffffffff, total.y, lanes);
  }
  return total;
}

// Of the values as they are stored, since that is what will be normalised.
template <typename T>
__device__ __forceinline__ void store_moments(float* moments, int64 rows, int row, int column,
                                              int count, const float (&values)[8]) {
  const Strip<T, 8> rounded = narrow_strip<T>(values);
  float sum = 0;
  float squares = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    sum += rounded[i];
    squares += rounded[i] * rounded[i];
  }
  // Even threads gather the sum, and odd ones the squares.
  const int place = threadIdx.x % 4;
  float total = place % 2 == 0 ? sum : squares;
  total += __shfl_xor_sync(0xffffffff, place % 2 == 0 ? squares : sum, 1);
  total += __shfl_xor_sync(0xffffffff, total, 2);
  if (count > 0 && place < 2) moments[(unsigned(column) / 32 * rows + row) * 2 + place] = total;
}

// What the tuner does on the device between candidates: fills operands, compares results and
// empties the L2 cache.
#pragma once

#include "common.cuh"
#include "host_jobs.cuh"

using ingot::cuda::Comparison;
using ingot::cuda::TuningJob;

enum ElementType { kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kHalf, kBFloat, kFloat, kDouble };

template <typename Visit>
__device__ void with_type(int dtype, Visit visit) {
  switch (dtype) {
    case kBool:
    case kUInt8: return visit(static_cast<unsigned char>(0));
    case kInt8: return visit(static_cast<signed char>(0));
    case kInt16: return visit(short{});
    case kInt32: return visit(int{});
    case kInt64: return visit(int64{});
    case kHalf: return visit(Half{});
    case kBFloat: return visit(BFloat16{});
    case kFloat: return visit(float{});
    default: return visit(double{});
  }
}

__device__ double load(const void* data, int dtype, int64 index) {
  double value = 0;
  with_type(dtype,
            [&](auto tag) { value = widen(static_cast<const decltype(tag)*>(data)[index]); });
  return value;
}

__device__ void store(void* data, int dtype, int64 index, double value) {
  with_type(dtype, [&](auto tag) {
    using T = decltype(tag);
    static_cast<T*>(data)[index] = narrow<T>(static_cast<ValueOf<T>>(value));
  });
}

template <typename Visit>
__device__ void for_each_index(const TuningJob& job, Visit visit) {
  const int64 step = static_cast<int64>(gridDim.x) * blockDim.x;
  for (int64 i = static_cast<int64>(blockIdx.x) * blockDim.x + threadIdx.x; i < job.count;
       i += step) {
    visit(i);
  }
}

__device__ unsigned random_bits(unsigned seed, int64 index) {
  unsigned long long state = (index + (static_cast<int64>(seed) << 40)) * 0x9e3779b97f4a7c15ULL;
  state = (state ^ (state >> 31)) * 0xd6e8feb86659fd93ULL;
  state = (state ^ (state >> 29)) * 0x9e3779b97f4a7c15ULL;
  return static_cast<unsigned>(state >> 32);
}

__device__ double fill_value(const TuningJob& job, int64 index) {
  if (job.task == TuningJob::kFillAscending) return static_cast<double>(index % job.limit);
  const unsigned bits = random_bits(job.seed, index);
  if (job.dtype == kBool) return bits % 8 != 0;
  if (job.dtype >= kHalf) return static_cast<float>(bits >> 8) * 0x1p-22F - 2;
  return static_cast<double>(job.lowest + bits % (job.limit - job.lowest));
}

__device__ void read_all(const TuningJob& job) {
  unsigned mixed = 0;
  for_each_index(job, [&](int64 i) { mixed ^= __ldcg(static_cast<const uint4*>(job.data) + i).x; });
  if (mixed == 0x9e3779b9U) job.comparison->worst = 0;  // only so that the loads stay
}

template <typename T>
__device__ void add_from_warp(T* total, T value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0U, value, lanes);
  if (threadIdx.x % 32 == 0 && value != 0) atomicAdd(total, value);
}

__device__ void measure(const TuningJob& job) {
  double squares = 0;
  unsigned long long count = 0;
  for_each_index(job, [&](int64 i) {
    const double value = load(job.reference, job.dtype, i);
    if (!isfinite(value)) return;
    squares += value * value;
    ++count;
  });
  add_from_warp(&job.comparison->sum_of_squares, squares);
  add_from_warp(&job.comparison->finite_count, count);
}

__device__ float error_of(double actual, double expected, double typical, const TuningJob& job) {
  if (actual == expected || (isnan(actual) && isnan(expected))) return 0;
  const float infinity = __uint_as_float(0x7f800000U);
  if ((job.dtype < kHalf && !job.holds_codes) || !isfinite(actual) || !isfinite(expected))
    return infinity;
  const double gap = fabs(actual - expected) - (job.holds_codes ? 1 : 0);
  if (gap == 0) return 0;
  return static_cast<float>(gap) / static_cast<float>(fabs(expected) + typical);
}

__device__ void compare(const TuningJob& job) {
  Comparison& result = *job.comparison;
  const double typical = sqrt(result.sum_of_squares / max(result.finite_count, 1ULL));
  unsigned long long wrong = 0;
  unsigned long long worst = 0;
  for_each_index(job, [&](int64 i) {
    const float error =
        error_of(load(job.data, job.dtype, i), load(job.reference, job.dtype, i), typical, job);
    if (error == 0) return;
    wrong += !(error <= job.tolerance);
    const auto bits = static_cast<unsigned long long>(__float_as_uint(error));
    worst = max(worst, bits << 32 | ~static_cast<unsigned>(i));  // the first of equals
  });
  add_from_warp(&result.wrong_count, wrong);
  if (worst > *static_cast<volatile unsigned long long*>(&result.worst)) {
    atomicMax(&result.worst, worst);
  }
}

extern "C" __global__ void ingot_kernel(const TuningJob job) {
  switch (job.task) {
    case TuningJob::kRead: return read_all(job);
    case TuningJob::kMeasure: return measure(job);
    case TuningJob::kCompare: return compare(job);
    default:
      for_each_index(job, [&](int64 i) { store(job.data, job.dtype, i, fill_value(job, i)); });
  }
}

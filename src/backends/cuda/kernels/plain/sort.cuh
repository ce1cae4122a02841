// A stable sort: runs are sorted in shared memory, and then merged, many at a time. Only the first
// `count` entries of a run are kept. Both stages end by calling `emit(row, rank, key, position)`.
#pragma once

#include "plain/reducers.cuh"

// An integer that orders as the value does, with NaN the largest and both zeros equal.
template <bool kDescending, typename T>
INGOT_DEVICE auto sort_key(T value) {
  using Key = Choose<sizeof(T) == 8, int64, int>;
  Key key;
  if constexpr (kIsFloat<T>) {
    const Key magnitude = sizeof(T) == 8 ? __double_as_longlong(fabs(value))
                                         : static_cast<int64>(__float_as_int(fabsf(value)));
    key = value != value ? highest<Key>() : value < 0 ? -magnitude : magnitude;
  } else {
    key = value;
  }
  return kDescending ? ~key : key;
}

// A bitonic network, with a block for each run and a thread for each pair.
template <int kRun, bool kDescending, typename X, typename Emit>
INGOT_DEVICE void sort_runs(Index length, Index count, X x, Emit emit) {
  using Key = decltype(sort_key<kDescending>(typename X::Value{}));
  __shared__ Key keys[kRun];
  __shared__ short places[kRun];
  const int thread = threadIdx.x;
  Index row = blockIdx.x;
  const Index first = take_coordinate(row, divide_up(length, kRun)) * kRun;
  start();
  for (int i = thread; i < kRun; i += kRun / 2) {
    keys[i] = first + i < length ? sort_key<kDescending>(x.get(row, first + i)) : highest<Key>();
    places[i] = i;
  }
  __syncthreads();
#pragma unroll 1
  for (int span = 2; span <= kRun; span *= 2) {
    for (int gap = span / 2; gap > 0; gap /= 2) {
      const int low = 2 * thread - (thread & (gap - 1));
      const int high = low + gap;
      const Key low_key = keys[low], high_key = keys[high];
      const short low_place = places[low], high_place = places[high];
      const bool falls = low_key > high_key || (low_key == high_key && low_place > high_place);
      if (falls == ((low & span) == 0)) {
        keys[low] = high_key;
        keys[high] = low_key;
        places[low] = high_place;
        places[high] = low_place;
      }
      __syncthreads();
    }
  }
  for (int i = thread; i < kRun && i < count && first + i < length; i += kRun / 2) {
    emit(row, first + i, keys[i], first + places[i]);
  }
}

// How many of the `size` keys from `first` on come before `key`.
template <typename Keys, typename Key>
INGOT_DEVICE Index count_before(Keys keys, Index row, Index first, Index size, Key key,
                                bool wins_ties) {
  Index low = 0;
  while (low < size) {
    const Index middle = low + (size - low) / 2;
    const Key other = keys.get(row, first + middle);
    if (other < key || (wins_ties && other == key)) {
      low = middle + 1;
    } else {
      size = middle;
    }
  }
  return low;
}

// Merges runs of `run` entries into runs of `merged`. Each entry finds its own rank.
template <int kThreads, typename Keys, typename Positions, typename Emit>
INGOT_DEVICE void merge_runs(Index rows, Index length, Index count, Index run, Index merged,
                             Keys keys, Positions positions, Emit emit) {
  Index row = thread_number<kThreads>();
  const Index entry = take_coordinate(row, length);
  Index rank = modulo(entry, run);
  start();
  if (row >= rows || rank >= count) return;
  const auto key = keys.get(row, entry);
  const Index own = entry - rank;
  const Index begin = entry - modulo(entry, merged);
  const Index end = at_most(begin + merged, length);
  for (Index other = begin; other < end && rank < count; other += run) {
    if (other == own) continue;
    const Index size = at_most(at_most(run, count), end - other);
    rank += count_before(keys, row, other, size, key, other < own);
  }
  if (rank < count) emit(row, begin + rank, key, positions.get(row, entry));
}

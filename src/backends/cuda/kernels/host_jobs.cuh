// The parameters of the two kernels that are not generated. The host includes this file too.
#pragma once

namespace ingot::cuda {

// Axes are innermost first, and strides are in elements.
struct StridedCopy {
  static constexpr int kMaxAxes = 12;

  const void* from;
  void* to;
  long long count;
  int rank;
  int element_bytes;
  long long shape[kMaxAxes];
  long long from_strides[kMaxAxes];
  long long to_strides[kMaxAxes];
};

struct Comparison {
  double sum_of_squares;  // of the reference's finite elements
  unsigned long long finite_count;
  unsigned long long wrong_count;
  // The largest error's float bits, above its element's index, so that one maximum finds both.
  unsigned long long worst;
};

struct TuningJob {
  enum Task : int {
    kFillRandom,     // floats in [-2, 2), integers in [lowest, limit), and mostly true
    kFillAscending,  // integers, counting from zero up to `limit` again and again
    kRead,           // `count` 16-byte words, so that they displace what is in L2
    kMeasure,        // the first two fields of `comparison`, from `reference`
    kCompare,        // the other two
  };

  Task task;
  int dtype;  // as DType numbers them
  void* data;
  long long count;
  unsigned seed;
  long long lowest;
  long long limit;
  const void* reference;
  float tolerance;
  bool holds_codes;  // integers that were rounded from floats, and so may be one apart
  Comparison* comparison;
};

}  // namespace ingot::cuda

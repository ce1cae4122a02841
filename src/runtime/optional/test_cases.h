// The test cases that a file carries, each an asset. docs/format.md gives their layout.
#pragma once

#include "runtime/model.h"

namespace ingot {

inline constexpr char kTestAssetPrefix[] = "ingot.test/";  // and then 0, 1, 2...

// Followed by a TestTensor for each input and then each output, and the method's name.
struct TestHeader {
  uint32_t input_count;
  uint32_t output_count;
  uint64_t name_bytes;
  double tolerance;  // for max|result - expected| / max|expected|
};

struct TestTensor {
  int32_t dtype;
  int32_t rank;
  int64_t shape[INGOT_MAX_RANK];
  uint64_t offset;  // of its row-major elements in the asset; a multiple of kTestAlignment
};

inline constexpr size_t kTestAlignment = 16;

class TestCase {
 public:
  Status read(const Model& model, size_t index);

  size_t method() const { return method_; }
  double tolerance() const { return header_.tolerance; }
  std::span<const ingot_tensor> inputs() const { return {tensors_.data(), header_.input_count}; }
  std::span<const ingot_tensor> outputs() const {
    return {tensors_.data() + header_.input_count, header_.output_count};
  }

 private:
  bool read_tensors(Model::Bytes asset);
  bool find_method(const Model& model, Model::Bytes name);

  TestHeader header_ = {};
  size_t method_ = 0;
  Array<ingot_tensor> tensors_;
};

size_t count_test_cases(const Model& model);

}  // namespace ingot

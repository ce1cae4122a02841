#include "compiler/plan/tensor_ref.h"

#include <gtest/gtest.h>

namespace ingot {
namespace {

const Size kBatch(Symbol{"batch", {1, 32}, 1});
const Ints kChannelsLast = {0, 2, 3, 1};

TEST(TensorRefTest, ReshapeKeepsAViewWhereItCan) {
  const TensorRef image = temporary(DType::kFloat32, {kBatch, 8, 4, 5}, kChannelsLast);
  EXPECT_EQ(image.reshaped({kBatch, 2, 4, 20})->strides, (Sizes{160, 4, 1, 8}));
  EXPECT_FALSE(image.reshaped({kBatch, 160}));
}

TEST(TensorRefTest, ChannelSliceHasAPitch) {
  const TensorRef part =
      temporary(DType::kFloat16, {kBatch, 24, 4, 5}, kChannelsLast).sliced(1, 8, 16);
  EXPECT_EQ(part.order(), kChannelsLast);
  EXPECT_EQ(part.row_pitch(kChannelsLast), Size(24));
  EXPECT_FALSE(part.is_dense(kChannelsLast));
  EXPECT_TRUE(part.is_aligned(8));
  EXPECT_FALSE(part.is_aligned(16));
}

TEST(TensorRefTest, WindowsAreAlignedOnlyIfTheirStepIs) {
  TensorRef windows = temporary(DType::kFloat16, {1024});
  windows.shape = {64, 64};
  windows.strides = {1, 1};
  EXPECT_FALSE(windows.is_aligned(8));
  EXPECT_TRUE(windows.is_aligned(1));
  windows.strides = {8, 1};
  EXPECT_TRUE(windows.is_aligned(8));
}

}  // namespace
}  // namespace ingot

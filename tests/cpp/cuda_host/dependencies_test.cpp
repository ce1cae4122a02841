#include "backends/cuda/run/dependencies.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <deque>
#include <vector>

namespace ingot::cuda {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Ids = std::vector<uint32_t>;

constexpr ingot_allocator kHeap = {[](void*, size_t bytes, size_t) { return std::malloc(bytes); },
                                   [](void*, void* memory) { std::free(memory); }, nullptr};

TensorView bytes_at(int64_t address, int64_t rows, int64_t pitch, int64_t columns, int64_t step) {
  return {to_pointer(address), DType::kUInt8, 2, {rows, columns}, {pitch, step}};
}

// Steps over tensors that do not overlap.
class Steps {
 public:
  void add(Ids inputs, Ids outputs, bool is_empty = false, KernelKind kind = KernelKind::kLaunch) {
    kernels_.push_back({.inputs = ids_.emplace_back(std::move(inputs)),
                        .outputs = ids_.emplace_back(std::move(outputs)),
                        .sizes = ids_.emplace_back(3, is_empty ? 0 : 1),
                        .kind = kind});
  }

  std::vector<Ids> dependencies(bool branches = true) const {
    std::vector<TensorView> tensors(200);
    for (int id = 0; id < tensors.size(); ++id) tensors[id] = bytes_at(100 * id, 10, 10, 10, 1);
    const int64_t sizes[] = {0, 1};
    const Bindings bindings = {tensors.data(), sizes};
    Dependencies dependencies(kernels_, bindings, branches);
    EXPECT_TRUE(dependencies.allocate(kHeap).ok());
    std::vector<Ids> found(kernels_.size());
    for (uint32_t step = 0; step < kernels_.size(); ++step) {
      if (kernels_[step].is_empty(bindings)) continue;
      const std::span<const uint32_t> earlier = dependencies.of(step);
      found[step].assign(earlier.begin(), earlier.end());
    }
    return found;
  }

 private:
  std::deque<Ids> ids_;
  std::vector<Kernel> kernels_;
};

TEST(Dependencies, BranchesJoinWithoutImpliedEdges) {
  Steps steps;
  steps.add({0}, {1});
  steps.add({1}, {2});
  steps.add({1}, {3});
  steps.add({1, 2, 3}, {4});
  EXPECT_THAT(steps.dependencies(), ElementsAre(IsEmpty(), Ids{0}, Ids{0}, Ids{2, 1}));
  EXPECT_THAT(steps.dependencies(false), ElementsAre(IsEmpty(), Ids{0}, Ids{1}, Ids{2}));
}

TEST(Dependencies, ReusedMemoryWaitsForItsReadersAndWriters) {
  Steps steps;
  steps.add({0}, {1});
  steps.add({2}, {0});
  steps.add({3}, {1});
  EXPECT_THAT(steps.dependencies(), ElementsAre(IsEmpty(), Ids{0}, Ids{0}));
}

TEST(Dependencies, AnEmptyStepCarriesNoOrder) {
  Steps steps;
  steps.add({0}, {1});
  steps.add({1}, {2}, /*is_empty=*/true);
  steps.add({1, 2}, {3});
  EXPECT_EQ(steps.dependencies()[2], Ids{0});
  EXPECT_EQ(steps.dependencies(false)[2], Ids{0});
}

TEST(Dependencies, LibraryCallsTakeTurnsWithTheWorkspace) {
  Steps steps;
  steps.add({0}, {1}, false, KernelKind::kMatMul);
  steps.add({0}, {2});
  steps.add({0}, {3}, false, KernelKind::kConv);
  EXPECT_THAT(steps.dependencies(), ElementsAre(IsEmpty(), IsEmpty(), Ids{0}));
}

TEST(Dependencies, ALongChainHasOneEdgeEachStep) {
  Steps steps;
  for (uint32_t step = 0; step < 150; ++step) steps.add({step, step / 2}, {step + 1});
  const std::vector<Ids> found = steps.dependencies();
  for (uint32_t step = 1; step < 150; ++step) EXPECT_EQ(found[step], Ids{step - 1});
}

TEST(Overlap, SlicesOfChannelsAreApart) {
  EXPECT_FALSE(may_overlap(bytes_at(0, 50, 96, 32, 1), bytes_at(32, 50, 96, 64, 1)));
  EXPECT_TRUE(may_overlap(bytes_at(0, 50, 96, 32, 1), bytes_at(32, 50, 96, 65, 1)));
}

TEST(Overlap, NeverMissesASharedByte) {
  std::vector<TensorView> views;
  for (const int address : {0, 1, 3, 7}) {
    for (const int rows : {0, 1, 3}) {
      for (const int pitch : {0, 1, 4, 6}) {
        for (const int columns : {1, 2, 3}) {
          for (const int step : {1, 2})
            views.push_back(bytes_at(address, rows, pitch, columns, step));
        }
      }
    }
  }
  const auto bytes_of = [](const TensorView& view) {
    uint64_t mask = 0;
    for (int i = 0; i < view.element_count(); ++i) {
      mask |= uint64_t{1} << (to_address(view.data) + i / view.shape[1] * view.strides[0] +
                              i % view.shape[1] * view.strides[1]);
    }
    return mask;
  };
  for (const TensorView& a : views) {
    for (const TensorView& b : views) {
      ASSERT_TRUE((bytes_of(a) & bytes_of(b)) == 0 || may_overlap(a, b));
    }
  }
}

}  // namespace
}  // namespace ingot::cuda

#include "cpu/kernel_case.h"
#include "cpu/reference.h"

namespace ingot::cpu::testing {
namespace {

struct Indexing {
  Ints data_shape;
  Ints batch_shape;
  int index_count;

  // From -8 to 7, and every indexed axis is longer.
  std::vector<Tensor> indices() const {
    std::vector<Tensor> result;
    result.reserve(index_count);
    for (int k = 0; k < index_count; ++k) {
      result.push_back(Tensor::random(DType::kInt64, batch_shape, kLayouts[k]));
    }
    return result;
  }

  Ints packed_shape() const {
    Ints shape = batch_shape;
    shape.insert(shape.end(), data_shape.begin() + index_count, data_shape.end());
    return shape;
  }

  Ints data_index(const std::vector<Tensor>& indices, const Ints& packed) const {
    const auto batch_end = packed.begin() + static_cast<int64_t>(batch_shape.size());
    Ints index;
    for (int k = 0; k < index_count; ++k) {
      const auto given = static_cast<int64_t>(indices[k].get({packed.begin(), batch_end}));
      index.push_back(given < 0 ? given + data_shape[k] : given);
    }
    index.insert(index.end(), batch_end, packed.end());
    return index;
  }
};

void for_each_case(const std::function<void(const Indexing&, DType, Layout)>& check) {
  const Indexing cases[] = {{{9, 300}, {2, 3}, 1},
                            {{9, 11}, {2, 300}, 2},
                            {{10, 3, 9}, {}, 1},
                            {{9, 10, 2}, {7}, 2},
                            {{9, 2}, {0}, 1}};
  int turn = 0;
  for (const DType dtype : kDTypes) {
    for (const Indexing& indexing : cases) check(indexing, dtype, kLayouts[turn++ % 3]);
  }
}

std::vector<Tensor> followed_by(const Tensor& first, std::vector<Tensor> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

TEST(Gather, PicksSlices) {
  for_each_case([](const Indexing& indexing, DType dtype, Layout layout) {
    const Tensor data = Tensor::random(dtype, indexing.data_shape, layout);
    const std::vector<Tensor> indices = indexing.indices();
    for (const Layout result_layout : {Layout::kDense, Layout::kReversed}) {
      const Tensor y(dtype, indexing.packed_shape(), result_layout);
      KernelCase{
          Op::kGather, Attributes().set(attr::kWrapNegative, true), followed_by(data, indices), {y}}
          .expect([&](int, const Ints& index) {
            return data.get(indexing.data_index(indices, index));
          });
    }
  });
}

TEST(Scatter, AppliesUpdatesInOrder) {
  for_each_case([](const Indexing& indexing, DType dtype, Layout layout) {
    const Tensor data = Tensor::random(dtype, indexing.data_shape);
    const Tensor updates = Tensor::random(dtype, indexing.packed_shape(), layout);
    const std::vector<Tensor> indices = indexing.indices();
    for (const Reduction reduction : {Reduction::kNone, Reduction::kSum, Reduction::kMin}) {
      Tensor wanted = data;
      for_each_index(updates.shape, [&](const Ints& index) {
        const Ints place = indexing.data_index(indices, index);
        wanted.set(place, combined(reduction, wanted.get(place), updates.get(index)));
      });
      const auto attributes =
          Attributes().set(attr::kWrapNegative, true).set(attr::kReduction, reduction);
      KernelCase{Op::kScatter, attributes, followed_by(updates, indices), {data}}.expect(
          [&](int, const Ints& index) { return wanted.get(index); }, rounding_of(dtype, 16));
    }
  });
}

TEST(Gather, NamesAnIndexOutOfRange) {
  const Tensor data = Tensor::random(DType::kFloat32, {4, 2});
  for (const int64_t bad : {int64_t{4}, int64_t{-1}, INT64_MIN, INT64_MAX}) {
    const Tensor indices = Tensor::of(DType::kInt64, {0, static_cast<Number>(bad)});
    KernelCase{Op::kGather, {}, {data, indices}, {Tensor(data.dtype, {2, 2})}}.expect_failure(
        INGOT_INDEX_OUT_OF_RANGE,
        "index " + std::to_string(bad) + " is out of range for an axis of size 4");
  }
}

TEST(Scatter, WritesNothingIfAnIndexIsOutOfRange) {
  Tensor indices = Tensor(DType::kInt64, {1000}).fill([](const Ints&) { return 1; });
  indices.set({999}, 4);
  const Tensor updates = Tensor::random(DType::kFloat32, {1000});
  KernelCase{Op::kScatter, {}, {updates, indices}, {Tensor::random(DType::kFloat32, {4})}}
      .expect_failure(INGOT_INDEX_OUT_OF_RANGE, "index 4", true);
}

TEST(Suppress, ComparesWithKeptBoxesOnly) {
  const Number corners[][4] = {
      {0, 0, 4, 4}, {1, 0, 5, 4}, {2, 0, 6, 4}, {9, 9, 9, 9}, {0, 0, 4, 2}};
  const Number kept[] = {1, 0, 1, 1, 1};  // the last overlaps the first by exactly the threshold
  for (const DType dtype : {DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
    const Tensor boxes = Tensor(dtype, {5, 4}, Layout::kReversed).fill([&](const Ints& i) {
      return corners[i[0]][i[1]];
    });
    KernelCase{Op::kSuppress,
               Attributes().set(attr::kThreshold, 0.5),
               {boxes},
               {Tensor(DType::kBool, {5})}}
        .expect([&](int, const Ints& index) { return kept[index[0]]; });
  }
}

}  // namespace
}  // namespace ingot::cpu::testing

// Arg-reduce, scan and sort, which take each line along an axis by itself.
#include <algorithm>
#include <bit>

#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/tiling.h"

namespace ingot::cpu {
namespace {

class LineKernel : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    const AttributesView attributes = setup.step.attributes();
    const int64_t axis = attributes.integer("axis");
    if (axis < 0 || axis >= kMaxRank) return malformed_step();
    axis_ = static_cast<int>(axis);
    reduction_ = static_cast<Reduction>(attributes.integer("reduction"));
    is_descending_ = attributes.integer("descending") != 0;
    return {};
  }

 protected:
  // Whether there are so many outputs, shaped as the input is but for their length along the axis.
  bool has_outputs(const Operands& operands, int count) const {
    if (operands.input_count() != 1 || operands.output_count() != count) return false;
    const TensorView& x = operands.input(0);
    return axis_ < x.rank && same_shape(x, operands.output(), 1U << axis_) &&
           same_shape(operands.output(), operands.output(count - 1));
  }

  // Calls body(tile set, a copy of the input's lines, the thread's `spare_bytes`).
  template <typename T, typename Body>
  Status for_each_tile(const KernelCall& call, size_t spare_bytes, const Body& body) const {
    const TensorView* operands[] = {&call.input(0), &call.output(),
                                    &call.output(call.output_count() - 1)};
    const Tiling tiling = Tiling::of_lines(operands, 3, axis_);
    INGOT_TRY(call.scratch.reserve(tiling.most_elements() * sizeof(T) + spare_bytes));
    tiling.for_each(call.pool, [&](const TileSet& set, int thread) {
      const Rows<T> lines{call.scratch.of_thread<T>(thread), set.columns};
      load_tile(call.isa, set.tiles[0], lines, set.rows, set.columns);
      body(set, lines, static_cast<void*>(lines.data + tiling.most_elements()));
    });
    return {};
  }

  int axis_ = 0;
  Reduction reduction_ = Reduction::kNone;
  bool is_descending_ = false;
};

int64_t& index_at(const Tile& tile, int64_t row, int64_t column) {
  return *static_cast<int64_t*>(tile.at(row, column).data);
}

class ArgReduceKernel final : public LineKernel {
 public:
  bool suits(const Operands& operands) const override {
    return has_outputs(operands, 1) && operands.output().dtype == DType::kInt64;
  }

  Status run(const KernelCall& call) const override {
    if (call.input(0).shape[axis_] == 0) {
      return fail(INGOT_BAD_INPUT, "cannot pick an element along an axis of size zero");
    }
    return with_compute_type(call.input(0).dtype, [&]<typename T>(T) {
      return for_each_tile<T>(call, 0, [&](const TileSet& set, Rows<T> lines, void*) {
        for (int64_t row = 0; row < set.rows; ++row) {
          index_at(set.tiles[1], row, 0) = find_best(lines[row], set.columns);
        }
      });
    });
  }

 private:
  template <typename T>
  int64_t find_best(const T* line, int64_t count) const {
    const bool wants_max = reduction_ == Reduction::kMax;
    int64_t best_index = 0;
    T best = line[0];
    for (int64_t index = 1; index < count && !is_nan(best); ++index) {
      // Written so that NaN, which fails every comparison, wins.
      if (wants_max ? line[index] <= best : line[index] >= best) continue;
      best = line[index];
      best_index = index;
    }
    return best_index;
  }
};

class ScanKernel final : public LineKernel {
 public:
  bool suits(const Operands& operands) const override {
    return has_outputs(operands, 1) && same_shape(operands.input(0), operands.output());
  }

  Status run(const KernelCall& call) const override {
    return with_wide_type(call.input(0).dtype, [&]<typename T>(T) {
      return for_each_tile<T>(call, 0, [&](const TileSet& set, Rows<T> lines, void*) {
        for (int64_t row = 0; row < set.rows; ++row) {
          T* line = lines[row];
          T total = line[0];
          for (int64_t k = 1; k < set.columns; ++k)
            line[k] = total = combine(reduction_, total, line[k]);
        }
        store_tile(call.isa, lines, set.tiles[1], set.rows, set.columns);
      });
    });
  }
};

// The index breaks ties, which makes any way of sorting stable.
struct SortEntry {
  int64_t key;
  int64_t index;

  bool operator<(const SortEntry& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

int64_t key_of(int64_t value) {
  return value;
}

// An integer in the same order, with both zeros equal and NaN the largest.
int64_t key_of(double value) {
  if (is_nan(value)) return INT64_MAX;
  const int64_t magnitude = std::bit_cast<int64_t>(value) & INT64_MAX;
  return value < 0 ? -magnitude : magnitude;
}

void sort_first(SortEntry* entries, int64_t count, int64_t wanted) {
  if (wanted < count / 16) return std::partial_sort(entries, entries + wanted, entries + count);
  std::sort(entries, entries + count);
}

class SortKernel final : public LineKernel {
 public:
  bool suits(const Operands& operands) const override {
    return has_outputs(operands, 2) && operands.output(1).dtype == DType::kInt64 &&
           operands.output().shape[axis_] <= operands.input(0).shape[axis_];
  }

  Status run(const KernelCall& call) const override {
    const int64_t count = call.input(0).shape[axis_];
    const int64_t wanted = call.output().shape[axis_];
    return with_wide_type(call.input(0).dtype, [&]<typename T>(T) {
      const size_t spare_bytes = count * sizeof(SortEntry) + wanted * sizeof(T);
      return for_each_tile<T>(
          call, spare_bytes, [&](const TileSet& set, Rows<T> lines, void* spare) {
            auto* entries = static_cast<SortEntry*>(spare);
            auto* values = reinterpret_cast<T*>(entries + count);
            for (int64_t row = 0; row < set.rows; ++row) {
              for (int64_t index = 0; index < count; ++index) {
                const int64_t key = key_of(lines[row][index]);
                entries[index] = {is_descending_ ? ~key : key, index};
              }
              sort_first(entries, count, wanted);
              for (int64_t place = 0; place < wanted; ++place) {
                values[place] = lines[row][entries[place].index];
                index_at(set.tiles[2], row, place) = entries[place].index;
              }
              store_tile<T>(call.isa, {values, 0}, set.tiles[1].at(row, 0), 1, wanted);
            }
          });
    });
  }
};

}  // namespace

Status make_arg_reduce(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<ArgReduceKernel>(setup, kernel);
}

Status make_scan(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<ScanKernel>(setup, kernel);
}

Status make_sort(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<SortKernel>(setup, kernel);
}

}  // namespace ingot::cpu

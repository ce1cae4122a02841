// Sort, and non-maximum suppression.
#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

constexpr int kLongestRun = 2048;
constexpr int kFanIn = 16;
constexpr int kMergeThreads = 256;

struct SortProblem {
  TensorRef x;
  TensorRef values;
  TensorRef positions;
  Indexing indexing;  // (row, position)
  Size rows;
  Size length;
  Size count;
};

// Sorted runs, between two stages.
struct Runs {
  TensorRef keys;
  TensorRef positions;
};

Runs new_runs(const SortProblem& sort) {
  const auto integer = [](bool is_wide) { return is_wide ? DType::kInt64 : DType::kInt32; };
  return {temporary(integer(size_of(sort.x.dtype) == 8), {sort.rows, sort.length}),
          temporary(integer(sort.length.range().max > INT32_MAX), {sort.rows, sort.length})};
}

// Defines `x`, and `emit`, which writes to `runs` or, without them, to the results.
void define_emit(KernelWriter& writer, const SortProblem& sort, const Runs* runs) {
  const Indexing indexing = runs != nullptr ? Indexing{{0}, {1}} : sort.indexing;
  writer.reads("x", sort.x, sort.indexing);
  writer.writes("firsts", runs != nullptr ? runs->keys : sort.values, indexing);
  writer.writes("seconds", runs != nullptr ? runs->positions : sort.positions, indexing);
  writer.line("const auto emit = [=](Index row, Index rank, auto key, Index position) {{");
  writer.line("  firsts.set({}, row, rank);", runs != nullptr ? "key" : "x.get(row, position)");
  writer.line("  seconds.set(position, row, rank);");
  writer.line("}};");
}

Launch merge_launch(const SortProblem& sort, const Runs& from, const Runs* to, int64_t run) {
  KernelWriter writer("plain/sort.cuh");
  define_emit(writer, sort, to);
  writer.reads("keys", from.keys, {{0}, {1}});
  writer.reads("positions", from.positions, {{0}, {1}});
  writer.line("merge_runs<{}>({}, {}, {}, {}, {}, keys, positions, emit);", kMergeThreads,
              writer.index(sort.rows), writer.index(sort.length), writer.index(sort.count),
              writer.index(run), writer.index(to != nullptr ? run * kFanIn : sort.length));
  return writer.finish(ceil_div(sort.rows * sort.length, kMergeThreads), kMergeThreads);
}

}  // namespace

std::vector<Action> sort_actions(const TensorRef& x, int axis, bool descending,
                                 const TensorRef& values, const TensorRef& positions) {
  const Ints across = axes_except(x, {axis});
  const SortProblem sort = {x,
                            values,
                            positions,
                            {across, {axis}},
                            count_over(x, across),
                            x.size(axis),
                            values.size(axis)};
  const int64_t longest = sort.length.range().max;
  int64_t run = power_of_two_between(longest, 64, kLongestRun);
  const bool merges = longest > run;
  Runs runs = new_runs(sort);

  KernelWriter writer("plain/sort.cuh");
  define_emit(writer, sort, merges ? &runs : nullptr);
  writer.line("sort_runs<{}, {}>({}, {}, x, emit);", run, descending, writer.index(sort.length),
              writer.index(sort.count));
  std::vector<Action> actions = {
      writer.finish(sort.rows * ceil_div(sort.length, run), static_cast<int>(run / 2))};
  if (!merges) return actions;
  // The last stage merges however many runs there are, so the others only save time.
  const int64_t planned = std::min(longest, sort.length.hint() * 16);
  for (; planned > run * kFanIn * 2; run *= kFanIn) {
    const Runs merged = new_runs(sort);
    actions.emplace_back(merge_launch(sort, runs, &merged, run));
    runs = merged;
  }
  actions.emplace_back(merge_launch(sort, runs, nullptr, run));
  return actions;
}

void offer_sort(const Offers& offers) {
  const Operation& sort = offers.operation;
  offers.add("merging",
             sort_actions(sort.inputs[0], sort.get(attr::kAxis), sort.get(attr::kDescending),
                          sort.outputs[0], sort.outputs[1]));
}

void offer_suppress(const Offers& offers) {
  const Operation& suppress = offers.operation;
  KernelWriter writer("plain/suppress.cuh");
  writer.reads("boxes", suppress.inputs[0], {{0}, {1}});
  writer.writes("kept", suppress.outputs[0], {{0}});
  writer.line("suppress({}, {}, boxes, kept);", writer.index(suppress.inputs[0].size(0)),
              double_literal(suppress.get(attr::kThreshold)));
  offers.add("one_block", {writer.finish(1, 1024)});
}

}  // namespace ingot::cuda

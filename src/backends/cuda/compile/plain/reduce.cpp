// Reduce, arg-reduce and scan.
#include <algorithm>

#include "backends/cuda/compile/plain/plain.h"

namespace ingot::cuda {
namespace {

struct ReduceProblem {
  TensorRef x;
  Ints kept;
  Ints reduced;
  TensorRef y;
  Indexing y_indexing;  // (split, result)
  std::string reducer;
  Size count;
  Epilogue epilogue;
};

struct ReduceShape {
  bool along_rows = true;
  int width = 1;
  int team = 1;
  int threads = 128;
  int splits = 1;
};

int64_t inner_stride(const TensorRef& x, const Ints& axes) {
  const std::vector<Run> runs = runs_of(x, axes);
  return runs.empty() || runs.back().stride == 0 ? kUnbounded : runs.back().stride.hint();
}

// Teams grow until the GPU is full or each thread has `least_steps` loads left.
ReduceShape choose_shape(const Offers& offers, const ReduceProblem& problem, int least_steps) {
  const TensorRef& x = problem.x;
  ReduceShape shape;
  shape.along_rows = inner_stride(x, problem.reduced) <= inner_stride(x, problem.kept);
  const std::vector<Run> runs = runs_of(x, shape.along_rows ? problem.reduced : problem.kept);
  shape.width = runs.empty() ? 1 : vector_width(runs.back().size, x.dtype);
  const int64_t teams = std::max<int64_t>(
      1, count_over(x, problem.kept).hint() / (shape.along_rows ? 1 : shape.width));
  const int64_t steps =
      count_over(x, problem.reduced).hint() / (shape.along_rows ? shape.width : 1);
  const int64_t to_fill = offers.full_wave() / teams;
  const int64_t wanted = std::min(steps / least_steps, to_fill);
  if (shape.along_rows) {
    shape.team = power_of_two_between(std::max(wanted, std::min<int64_t>(steps, 32)), 1, 1024);
    shape.threads = shape.team > 32 ? shape.team : 128;
  } else {
    const int across = power_of_two_between(teams, 1, teams < 1024 ? 4 : 8);
    shape.team = power_of_two_between(wanted, 1, 512 / across);
    shape.threads = std::max(128, shape.team * across);
  }
  if (steps > 32 * shape.team) {
    shape.splits =
        static_cast<int>(std::clamp<int64_t>(std::min(steps / 8, to_fill) / shape.team, 1, 1024));
  }
  return shape;
}

Launch reduce_launch(const ReduceProblem& problem, const ReduceShape& shape) {
  const Size results = count_over(problem.x, problem.kept);
  const Size length = count_over(problem.x, problem.reduced);
  const int result_width = shape.along_rows ? 1 : shape.width;
  const int64_t step = shape.splits * shape.team * shape.width / result_width;
  const int64_t batch = std::clamp<int64_t>(ceil_div(length, step).hint(), 1, 8);
  KernelWriter writer("plain/reduce.cuh");
  writer.reads("x", problem.x,
               shape.along_rows ? Indexing{problem.kept, problem.reduced}
                                : Indexing{problem.reduced, problem.kept},
               shape.width);
  writer.output("out", problem.y, problem.y_indexing, result_width, problem.epilogue);
  writer.line("reduce_{}<{}, {}, {}, {}, {}>({}, {}, {}, x, out);",
              shape.along_rows ? "rows" : "columns", problem.reducer, shape.team, shape.threads,
              batch, shape.splits, writer.index(results), writer.index(length),
              writer.index(problem.count));
  Launch launch =
      writer.finish(ceil_div(results, shape.threads / shape.team * result_width), shape.threads);
  launch.grid[1] = shape.splits;
  return launch;
}

std::vector<Action> in_two_stages(const Offers& offers, const ReduceProblem& whole,
                                  const ReduceShape& shape) {
  const Reduction reduction = offers.operation.get(attr::kReduction);
  const TensorRef partial =
      temporary(compute_type(whole.x.dtype), {shape.splits, count_over(whole.x, whole.kept)});
  ReduceProblem first = whole;
  first.y = partial;
  first.y_indexing = {{0}, {1}};
  first.reducer =
      reducer_type(reduction == Reduction::kMean ? Reduction::kSum : reduction, whole.x.dtype);
  first.epilogue = {};
  ReduceProblem second = whole;
  second.x = partial;
  second.kept = {1};
  second.reduced = {0};
  ReduceShape second_shape = choose_shape(offers, second, 2);
  second_shape.splits = 1;
  return {reduce_launch(first, shape), reduce_launch(second, second_shape)};
}

std::vector<Action> positions_in_two_stages(const ReduceProblem& whole, const ReduceShape& shape) {
  const Size results = count_over(whole.x, whole.kept);
  ReduceProblem first = whole;
  first.y = temporary(DType::kInt64, {shape.splits, results});
  first.y_indexing = {{0}, {1}};
  first.epilogue = {};
  KernelWriter writer("plain/reduce.cuh");
  writer.reads("x", whole.x, {whole.kept, whole.reduced});
  writer.reads("found", first.y, first.y_indexing);
  writer.output("out", whole.y, whole.y_indexing, 1, whole.epilogue);
  writer.line("choose_position<{}, {}>({}, x, found, out);", whole.reducer, shape.splits,
              writer.index(whole.count));
  return {reduce_launch(first, shape), writer.finish(results, 32)};
}

}  // namespace

void offer_reduce(const Offers& offers) {
  const Operation& reduce = offers.operation;
  const bool gives_position = reduce.op == Op::kArgReduce;
  const Reduction reduction = reduce.get(attr::kReduction);
  ReduceProblem problem;
  problem.x = reduce.inputs[0];
  problem.reduced = ordered_as_in(
      problem.x, gives_position ? Ints{reduce.get(attr::kAxis)} : reduce.get(attr::kAxes));
  problem.kept = axes_except(problem.x, problem.reduced);
  problem.y = reduce.outputs[0];
  problem.y_indexing = {{}, problem.kept};
  problem.reducer = (gives_position ? "Arg" : "") + reducer_type(reduction, problem.x.dtype);
  problem.count = count_over(problem.x, problem.reduced);
  problem.epilogue = Epilogue::of(reduce);

  ReduceShape shape = choose_shape(offers, problem, 4);
  // Comparing pairs of values and positions keeps one block busy sooner than adding does.
  if (gives_position && shape.along_rows && shape.team == 1024 && shape.splits == 1) {
    shape.team = shape.threads = 256;
    const int64_t to_fill = offers.target.multiprocessors /
                            std::max<int64_t>(count_over(problem.x, problem.kept).hint(), 1);
    shape.splits = static_cast<int>(std::clamp<int64_t>(to_fill, 1, 32));
  }
  if (shape.splits > 1) {
    offers.add("two_stages", gives_position ? positions_in_two_stages(problem, shape)
                                            : in_two_stages(offers, problem, shape));
    if (shape.splits > 8) return;
  }
  const double penalty = 1e-6 * shape.splits;
  shape.splits = 1;
  offers.add("one_stage", {reduce_launch(problem, shape)}, penalty);
}

void offer_scan(const Offers& offers) {
  const Operation& scan = offers.operation;
  const TensorRef& x = scan.inputs[0];
  const Ints along = {scan.get(attr::kAxis)};
  const Ints across = axes_except(x, along);
  const Size rows = count_over(x, across);
  const Size length = count_over(x, along);
  const bool has_many_rows = rows.hint() >= 1024;
  int team =
      length.hint() <= 256 || has_many_rows ? 32 : power_of_two_between(length.hint() / 4, 64, 512);
  if (length.hint() <= 8 || (has_many_rows && inner_stride(x, across) < inner_stride(x, along))) {
    team = 1;
  }
  const int threads = team > 32 ? team : 128;
  KernelWriter writer("plain/scan.cuh");
  writer.reads("x", x, {across, along});
  writer.writes("y", scan.outputs[0], {across, along});
  writer.line("scan<{}, {}, {}>({}, {}, x, y);", reducer_type(scan.get(attr::kReduction), x.dtype),
              team, threads, writer.index(rows), writer.index(length));
  offers.add("teams", {writer.finish(ceil_div(rows, threads / team), threads)});
}

}  // namespace ingot::cuda

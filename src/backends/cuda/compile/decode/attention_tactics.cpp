// Attention for one query, alone or with the updates of its caches.
#include <algorithm>

#include "backends/cuda/compile/decode/fusions.h"
#include "backends/cuda/compile/decode/tactics.h"
#include "backends/cuda/compile/plain/fused_layers.h"

namespace ingot::cuda::decode {
namespace {

constexpr int kLaneColumns = 8;  // as kernels/decode/one_query.cuh has it
constexpr int kThreads = 256;
constexpr int kMostSplits = 8;  // the largest cluster that every GPU with clusters allows
// With less, the kernel would divide a multiprocessor's memory otherwise than the layers round it
// do, and could not start beside them.
constexpr int kLeastSharedBytes = 16 << 10;
constexpr int64_t kTypicalKeys = 1024;

// A value as a program of tensors, whose elements are in row-major order.
struct Computed {
  ScalarProgram program;
  std::vector<TensorRef> inputs;
};

struct OneQuery {
  Computed query;
  TensorRef k;
  TensorRef v;
  TensorRef y;
  std::span<const TensorRef> range;  // first and end, or neither
  // With a cache to update:
  std::optional<TensorRef> position;
  std::vector<Computed> entry;  // the key and the value

  int64_t depth() const { return k.size(3).value(); }
  int64_t heads_per_group() const { return y.size(1).value() / k.size(1).value(); }
};

bool has_packed_rows(const TensorRef& cache) {
  return is_packed(cache, each_alone({0, 1, 2, 3}), kLaneColumns);
}

// Defines a function of a flat index.
void define_computed(KernelWriter& writer, const std::string& name, const Computed& value) {
  const Indexing flat = {axes_between(0, value.inputs[0].rank())};
  writer.epilogue(name, flat, 1, {value.program, value.inputs, -1});
  writer.line("const auto {0}_at = [=](Index i) {{ return {0}.apply(0, {0}.fetch(i), 0); }};",
              name);
}

void define_operands(KernelWriter& writer, const Operation& operation, const OneQuery& work) {
  const Indexing by_axis = each_alone({0, 1, 2, 3});
  writer.line("const AttentionSizes sizes = {{{}, {}, {}, 1, {}, {}, {}}};",
              writer.index(work.y.size(0)), work.y.size(1).value(), work.heads_per_group(),
              writer.index(work.k.size(2)), work.depth(), work.depth());
  define_computed(writer, "query", work.query);
  writer.writes("y", work.y, by_axis);
  if (work.range.empty()) {
    writer.line("const NoMask mask = {{}};");
  } else {
    define_key_ranges(writer, work.range[0], work.range[1], work.k.size(2));
  }
  if (!work.position) {
    writer.reads("k", work.k, by_axis, kLaneColumns);
    writer.reads("v", work.v, by_axis, kLaneColumns);
    return writer.line("const NoEntry entry = {{}};");
  }
  writer.writes("k", work.k, by_axis, kLaneColumns);
  writer.writes("v", work.v, by_axis, kLaneColumns);
  define_computed(writer, "key", work.entry[0]);
  define_computed(writer, "value", work.entry[1]);
  writer.reads("position", *work.position, {{0}});
  writer.line("const auto entry = new_entry(key_at, value_at, [=] {{");
  writer.line("  return checked_index<{}>(position.get(0), sizes.keys, {});",
              operation.get(attr::kWrapNegative), writer.error_word());
  writer.line("}});");
}

void offer_division(const Offers& offers, const OneQuery& work, int64_t heads, int splits) {
  const int lanes = power_of_two_between(work.depth() / kLaneColumns, 1, 32);
  const int batch = size_of(work.k.dtype) == 2 ? 4 : 2;
  const int64_t floats =
      (heads + 2) * work.depth() + (kThreads / 32 + splits) * heads * (work.depth() + 2);
  const int shared_bytes = std::max(static_cast<int>(4 * floats + 32), kLeastSharedBytes);
  KernelWriter writer("decode/one_query.cuh");
  writer.add_function(fmt::format(
      "struct Config {{\n  static constexpr int kThreads = {}, kHeads = {}, kSplits = {};\n"
      "  static constexpr int kDepth = {}, kLanes = {}, kBatch = {}, kSharedBytes = {};\n}};\n",
      kThreads, heads, splits, work.depth(), lanes, batch, shared_bytes));
  define_operands(writer, offers.operation, work);
  writer.line("attend_one_query<Config, {}>(sizes, {}, query_at, k, v, y, mask, entry);",
              storage_type(work.k.dtype), double_literal(offers.operation.get(attr::kScale)));
  const Size blocks = work.y.size(0) * (work.y.size(1).value() / heads) * splits;
  Launch launch = writer.finish(blocks, kThreads, heads == 1 ? 3 : 2);
  launch.cluster[0] = splits;
  launch.shared_bytes = shared_bytes;

  const int64_t keys =
      std::min(work.k.size(2).hint(), work.range.empty() ? kUnbounded : kTypicalKeys);
  const int64_t passes = ceil_div(keys, kThreads / lanes * splits * batch).value() *
                         ceil_div(blocks.hint(), offers.target.multiprocessors).value();
  const double seconds = (splits > 1 ? 3e-7 : 0) +
                         static_cast<double>(passes) * (4e-7 + 2e-7 * static_cast<double>(heads));
  const std::string name = fmt::format("one_query_{}x{}", heads, splits);
  offers.tactics.push_back({name, {std::move(launch)}, 1e-6 + seconds});
}

void offer_divisions(const Offers& offers, const OneQuery& work) {
  if (!has_packed_rows(work.k) || !has_packed_rows(work.v)) return;
  const bool has_clusters = offers.target.architecture >= 90;
  for (int64_t heads = 1; heads <= (work.depth() <= 128 ? 4 : 2); ++heads) {
    if (work.heads_per_group() % heads != 0) continue;
    const int64_t jobs =
        std::max<int64_t>(work.y.size(0).hint() * work.y.size(1).value() / heads, 1);
    // A cache that is short now may be long later. But clusters that need every multiprocessor
    // cannot start beside the layers before them, and then hold up those after them.
    int splits = 1;
    while (has_clusters && splits < kMostSplits &&
           2 * splits * jobs <= offers.target.multiprocessors * 3 / 4 &&
           known_less(64 * splits, work.k.size(2).hint())) {
      splits *= 2;
    }
    offer_division(offers, work, heads, splits);
  }
}

OneQuery cached_attention(const Operation& operation) {
  const std::span<const TensorRef> inputs = operation.inputs;
  std::vector<Computed> values;
  auto next = inputs.begin() + 3;
  for (const Key<Ints> key : kPrograms) {
    const ScalarProgram program = program_from(operation.get(key));
    values.push_back({program, {next, next + program.input_count()}});
    next += program.input_count();
  }
  return {values[0],
          operation.outputs[0],
          operation.outputs[1],
          operation.outputs[2],
          inputs.subspan(1, 2),
          inputs[0],
          {values[1], values[2]}};
}

std::vector<Operation> stages_of(const Operation& operation, const OneQuery& work) {
  std::vector<Operation> stages;
  const auto compute = [&](const Computed& value, const Shape& shape) {
    const TensorRef result = temporary(value.program.result_dtype(), value.inputs[0].shape);
    stages.push_back({Op::kMap, {}, value.program, value.inputs, {result}});
    TensorRef shaped = temporary(result.dtype, shape);
    shaped.buffer = result.buffer;
    return shaped;
  };
  const TensorRef q = compute(work.query, work.y.shape);
  const Attributes wraps =
      Attributes().set(attr::kWrapNegative, operation.get(attr::kWrapNegative));
  for (const int i : {0, 1}) {
    const TensorRef data = operation.outputs[i].permuted({2, 0, 1, 3});
    const TensorRef update = compute(work.entry[i], data.sliced(0, 0, 1).shape);
    stages.push_back({Op::kScatter, wraps, {}, {update, operation.inputs[0]}, {data}});
  }
  const Attributes scale = Attributes().set(attr::kScale, operation.get(attr::kScale));
  stages.push_back({Op::kRangedAttention,
                    scale,
                    {},
                    {q, work.k, work.v, work.range[0], work.range[1]},
                    {work.y}});
  return stages;
}

}  // namespace

bool suits_one_query(const TensorType& q, const TensorType& k, const TensorType& v) {
  const Size& depth = q.shape[3];
  return compute_type(q.dtype) == DType::kFloat32 && q.shape[2] == 1 && q.shape[1].is_constant() &&
         k.shape[1].is_constant() && v.shape[3] == depth && depth.is_constant() && depth != 0 &&
         depth.value() <= 32 * kLaneColumns && depth.value() % kLaneColumns == 0;
}

std::optional<Range> typical_key_bounds(const Operation& operation, int input) {
  const bool is_cached = operation.get(attr::kName) == kCachedAttention;
  if (!is_cached && operation.op != Op::kRangedAttention) return std::nullopt;
  const int first = is_cached ? 1 : 3;
  const TensorRef& cache = is_cached ? operation.outputs[0] : operation.inputs[1];
  const int64_t keys = std::min(cache.size(2).hint(), kTypicalKeys);
  if (input == first) return Range{0, 1};
  if (input == first + 1) return Range{keys / 2, keys};
  return std::nullopt;
}

void define_key_ranges(KernelWriter& writer, const TensorRef& first, const TensorRef& end,
                       const Size& keys) {
  writer.reads("first", first, {{0}, {1}});
  writer.reads("end", end, {{0}, {1}});
  writer.line("const auto mask = key_ranges(first, end, {});", writer.index(keys));
}

void offer_one_query(const Offers& offers) {
  const Operation& operation = offers.operation;
  const std::span<const TensorRef> inputs = operation.inputs;
  const auto type_of = [&](int i) { return TensorType{inputs[i].dtype, inputs[i].shape}; };
  const bool is_masked =
      operation.op == Op::kAttention && (inputs.size() > 3 || operation.get(attr::kCausal));
  if (is_masked || !suits_one_query(type_of(0), type_of(1), type_of(2))) return;
  const Computed query = {ScalarProgram::identity(inputs[0].dtype), {inputs[0]}};
  offer_divisions(offers, {query, inputs[1], inputs[2], operation.outputs[0], inputs.subspan(3)});
}

void offer_cached_attention(const Offers& offers) {
  const OneQuery work = cached_attention(offers.operation);
  offer_in_stages(offers, stages_of(offers.operation, work));
  offer_divisions(offers, work);
}

}  // namespace ingot::cuda::decode

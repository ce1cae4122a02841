// The tactics for attention. The kernels are in kernels/attention/.
#include <algorithm>

#include "backends/cuda/compile/decode/tactics.h"
#include "backends/cuda/compile/plain/plain.h"
#include "backends/cuda/compile/wgmma_source.h"

namespace ingot::cuda {
namespace {

constexpr double kCyclesPerSecond = 1.7e9;

int64_t divide_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

struct Attention {
  explicit Attention(const Offers& offers)
      : operation(offers.operation),
        q(operation.inputs[0]),
        k(operation.inputs[1]),
        v(operation.inputs[2]),
        y(operation.outputs[0]) {}

  const Size& queries() const { return q.size(2); }
  const Size& keys() const { return k.size(2); }
  Size jobs(int queries_each) const {
    return q.size(0) * q.size(1) * ceil_div(queries(), queries_each);
  }
  bool has_mask() const { return operation.own_input_count() > 3; }
  bool is_causal() const { return operation.get(attr::kCausal); }

  const Operation& operation;
  const TensorRef& q;
  const TensorRef& k;
  const TensorRef& v;
  const TensorRef& y;
};

Indexing by_axis() {
  return each_alone({0, 1, 2, 3});
}

// Starts a kernel with `sizes`, `scale` and `mask`.
KernelWriter start_kernel(const Attention& attention, const char* header, int mask_width) {
  KernelWriter writer(header);
  const TensorRef& q = attention.q;
  writer.line("const AttentionSizes sizes = {{{}, {}, {}, {}, {}, {}, {}}};",
              writer.index(q.size(0)), writer.index(q.size(1)),
              writer.index(floor_div(q.size(1), attention.k.size(1))),
              writer.index(attention.queries()), writer.index(attention.keys()),
              writer.index(q.size(3)), writer.index(attention.v.size(3)));
  writer.line("const {} scale = {};", value_type(q.dtype),
              double_literal(attention.operation.get(attr::kScale)));
  if (attention.operation.op == Op::kRangedAttention) {
    decode::define_key_ranges(writer, attention.operation.inputs[3], attention.operation.inputs[4],
                              attention.keys());
  } else if (attention.has_mask()) {
    writer.reads("mask", attention.operation.inputs[3], by_axis(),
                 vector_width(attention.keys(), DType::kBool, mask_width));
  } else {
    writer.line("const NoMask mask = {{}};");
  }
  return writer;
}

void define_result(KernelWriter& writer, const Attention& attention, int width) {
  writer.output("y", attention.y, by_axis(), width, Epilogue::of(attention.operation));
}

void offer_in_tiles(const Offers& offers, int rows) {
  const Attention attention(offers);
  const Size& depth = attention.q.size(3);
  const Size& value_depth = attention.v.size(3);
  if (attention.q.dtype == DType::kFloat64 || depth.range().max > 256 ||
      value_depth.range().max > 256)
    return;
  const int64_t quads = std::max<int64_t>(1, divide_up(depth.range().max, 4));
  const int64_t panels = divide_up(value_depth.range().max, 64);
  const int64_t bytes =
      16 * ((8 * rows + 64) * (quads | 1) + 64 * (16 * panels + 1) + 8 * rows * 17);
  if (bytes > offers.target.shared_bytes || rows * panels > 16) return;

  const int quad_bytes = 4 * size_of(attention.q.dtype);
  const int width = vector_width(depth, attention.q.dtype, quad_bytes);
  const int value_width = vector_width(value_depth, attention.q.dtype, quad_bytes);
  KernelWriter writer = start_kernel(attention, "attention/tiled.cuh", 1);
  writer.reads("q", attention.q, by_axis(), width);
  writer.reads("k", attention.k, by_axis(), width);
  writer.reads("v", attention.v, by_axis(), value_width);
  define_result(writer, attention, value_width);
  writer.line("attend_in_tiles<{}, {}, {}, {}>(sizes, scale, q, k, v, y, mask);", rows, quads,
              panels, attention.is_causal());
  const Size blocks = attention.jobs(8 * rows);
  Launch launch = writer.finish(blocks, 128);
  launch.shared_bytes = static_cast<int>(bytes);
  const int64_t instructions = (quads + 16 * panels) * (20 * rows + 20) + 100 * rows;
  const int64_t cycles =
      divide_up(attention.keys().hint(), 64) *
      (1000 + instructions * divide_up(blocks.hint(), offers.target.multiprocessors));
  offers.add(fmt::format("tiled_{}", 8 * rows), {std::move(launch)},
             static_cast<double>(cycles) / kCyclesPerSecond);
}

bool suits_tensor_cores(const Attention& attention) {
  const auto suits = [](const TensorRef& tensor) {
    const Size& depth = tensor.size(3);
    if (!depth.is_constant() || depth == 0 || depth.value() > 128 || depth.value() % 8 != 0) {
      return false;
    }
    for (int axis = 0; axis < 3; ++axis) {
      if (tensor.size(axis) != 1 && !is_multiple_of(tensor.stride(axis), 8)) return false;
    }
    return tensor.stride(3) == 1 && is_multiple_of(tensor.offset, 8);
  };
  return is_half(attention.q.dtype) && attention.k.dtype == attention.q.dtype &&
         attention.operation.get(attr::kScale) > 0 && suits(attention.q) && suits(attention.k) &&
         suits(attention.v) && suits(attention.y);
}

void offer_in_warps(const Offers& offers, int warps, int tiles, bool splits_keys) {
  const Attention attention(offers);
  const int64_t chunks = divide_up(attention.q.size(3).value(), 32);
  const int64_t value_chunks = divide_up(attention.v.size(3).value(), 32);
  KernelWriter writer = start_kernel(attention, "attention/warp.cuh", 8);
  writer.reads("q", attention.q, by_axis(), 8);
  writer.reads("k", attention.k, by_axis(), 8);
  writer.reads("v", attention.v, by_axis(), 8);
  define_result(writer, attention, 8);
  writer.line("attend_in_warps<{}, {}, {}, {}, {}, {}, {}>(sizes, scale, q, k, v, y, mask);",
              storage_type(attention.q.dtype), chunks, value_chunks, warps, tiles, splits_keys,
              attention.is_causal());
  const Size blocks = attention.jobs(16 * tiles * (splits_keys ? 1 : warps));
  // A step's latency is hidden once a multiprocessor has several warps.
  const int64_t steps = divide_up(attention.keys().hint(), splits_keys ? 32 * warps : 32);
  const int64_t sharing = divide_up(blocks.hint() * warps, offers.target.multiprocessors);
  const int64_t cycles =
      1500 + steps * (400 + 400 * tiles + sharing * (chunks + value_chunks) * (20 + 16 * tiles));
  offers.add(fmt::format("mma_{}_{}x{}", splits_keys ? "split" : "whole", warps, tiles),
             {writer.finish(blocks, 32 * warps)}, static_cast<double>(cycles) / kCyclesPerSecond);
}

std::string copy_map(KernelWriter& writer, TensorRef tensor, int64_t rows) {
  for (int axis = 0; axis < 3; ++axis) {
    if (tensor.size(axis) == 1) tensor.strides[axis] = tensor.size(3);
  }
  return writer.source().tensor_map(
      {.tensor = std::move(tensor), .box = {1, 1, rows, 64}, .swizzle_bytes = 128});
}

struct GroupShape {
  int groups = 2;
  int splits = 1;
  bool takes_turns = false;

  // With several groups, what is left when the feeding one has shrunk to 32. A lone group is fed by
  // one warp, and shares its multiprocessor with another block.
  int registers() const { return std::array{168, 232, 160, 112}[groups - 1]; }
  int threads() const { return groups == 1 ? 160 : 128 * (groups + 1); }
  int residents() const { return groups == 1 ? 2 : 1; }
  int queries() const { return 64 * groups; }
};

// The tile that covers a block's keys with the least waste, of those that leave registers to spare.
int64_t choose_key_tile(const Attention& attention, const GroupShape& shape, int64_t value_panels) {
  const int64_t spare = shape.registers() - 32 * value_panels - 32;
  const Size keys = ceil_div(attention.keys(), shape.splits);
  // Scores take half a register for each key. A mask adds to that, and so do weights in a loop.
  const int64_t widest =
      shape.groups > 2 ? 176 : 256;  // must fit the registers that it starts with
  const int64_t alone =
      std::min<int64_t>(widest, (attention.has_mask() ? 4 : 6) * (spare + 16) / 3 / 16 * 16);
  if (keys.range().max <= alone) return 16 * divide_up(keys.range().max, 16);
  const int64_t most = std::min<int64_t>(192, spare * 4 / (attention.has_mask() ? 4 : 3) / 16 * 16);
  const int64_t typical = std::max<int64_t>(keys.hint(), 1);
  return most <= 0 ? 0 : 16 * divide_up(divide_up(typical, divide_up(typical, most)), 16);
}

// Fitted to times on an H200.
double group_seconds(const GroupShape& shape, int64_t jobs_each, int64_t columns) {
  const double per_column = std::array{4.4, 3.8, 3.1, 3.3}[shape.groups - 1] * shape.groups;
  const double each_job =
      (shape.takes_turns ? 400 : 450) + per_column * static_cast<double>(columns);
  return (900.0 + 300 * shape.splits + static_cast<double>(jobs_each) * each_job) /
         kCyclesPerSecond;
}

void offer_in_warpgroups(const Offers& offers, const GroupShape& shape) {
  const Attention attention(offers);
  const DType dtype = attention.q.dtype;
  const int64_t depth_steps = divide_up(attention.q.size(3).value(), 16);
  const int64_t panels = divide_up(depth_steps, 4);
  const int64_t value_panels = divide_up(attention.v.size(3).value(), 64);
  const int keys = static_cast<int>(choose_key_tile(attention, shape, value_panels));
  if (keys == 0) return;
  const Size key_tiles = ceil_div(attention.keys(), keys * shape.splits);
  const bool has_one_key_tile = key_tiles.range().max == 1;
  const Size jobs = attention.jobs(shape.queries());
  const int room = offers.target.multiprocessors * shape.residents();
  const int64_t jobs_each = divide_up(jobs.hint() * shape.splits, room);
  if (shape.splits > 1 && (jobs_each > 1 || attention.keys().hint() <= 64)) return;
  if (shape.takes_turns && (has_one_key_tile ? jobs_each : key_tiles.hint() - 1) < 2) return;

  const int64_t inbox_bytes = (shape.splits - 1) * (4 * value_panels + 1) * shape.groups * 2048;
  const int64_t fixed_bytes = 2 * panels * shape.queries() * 128 + inbox_bytes + 1024 + 256;
  const int64_t stage_bytes = (panels + value_panels) * keys * 128;
  // No more than are useful, so that the block can start beside the previous kernel's.
  const int64_t fewest = has_one_key_tile ? 1 : 2;
  const int64_t stages =
      std::min(std::clamp<int64_t>(jobs_each * key_tiles.hint(), fewest, 4),
               (offers.target.shared_bytes / shape.residents() - 1024 - fixed_bytes) / stage_bytes);
  if (stages < fewest) return;

  KernelWriter writer = start_kernel(attention, "attention/warpgroup.cuh", 2);
  writer.add_function(fmt::format(
      "struct Config {{\n  using Element = {};\n"
      "  static constexpr int kGroups = {}, kSplits = {}, kKeys = {}, kStages = {};\n"
      "  static constexpr int kDepthSteps = {}, kValuePanels = {}, kRegisters = {};\n"
      "  static constexpr bool kCausal = {}, kHasOneKeyTile = {}, kTakesTurns = {};\n{}{}}};\n",
      storage_type(dtype), shape.groups, shape.splits, keys, stages, depth_steps, value_panels,
      shape.registers(), attention.is_causal(), has_one_key_tile, shape.takes_turns,
      wgmma_function("score", {dtype, keys, false, false}),
      wgmma_function("add", {dtype, 64, true, true})));
  define_result(writer, attention, attention.operation.program.empty() ? 4 : 8);
  writer.line("attend_in_warpgroups<Config>(sizes, scale, {{{}, {}, {}}}, y, mask);",
              copy_map(writer, attention.q, shape.queries()), copy_map(writer, attention.k, keys),
              copy_map(writer, attention.v, keys));
  writer.index(jobs);
  Launch launch = writer.finish(shape.splits > 1 ? jobs * shape.splits : min(jobs, room),
                                shape.threads(), shape.residents());
  launch.cluster[0] = shape.splits;
  launch.shared_bytes = static_cast<int>(fixed_bytes + stages * stage_bytes);
  const int64_t sharing =
      jobs.hint() * shape.splits > offers.target.multiprocessors ? shape.residents() : 1;
  offers.add(
      fmt::format("wgmma_{}x{}{}{}", shape.queries(), keys, shape.splits > 1 ? "_split" : "",
                  shape.takes_turns ? "_turns" : ""),
      {std::move(launch)},
      group_seconds(shape, jobs_each * sharing, key_tiles.hint() * keys * (panels + value_panels)));
}

// The copy engine takes neither an empty tensor nor a broadcast one.
bool suits_copy_engine(const Attention& attention) {
  for (const TensorRef* tensor : {&attention.q, &attention.k, &attention.v}) {
    for (int axis = 0; axis < 3; ++axis) {
      if (tensor->size(axis) != 1 && tensor->stride(axis) == 0) return false;
    }
  }
  return attention.keys().range().min > 0;
}

}  // namespace

void offer_reference_attention(const Offers& offers) {
  constexpr int kThreads = 128;
  const Attention attention(offers);
  const int width = vector_width(attention.q.size(3), attention.q.dtype);
  const int items = power_of_two_between(ceil_div(attention.v.size(3), 32).hint(), 1, 4);
  KernelWriter writer = start_kernel(attention, "attention/reference.cuh", 1);
  writer.reads("q", attention.q, by_axis(), width);
  writer.reads("k", attention.k, by_axis(), width);
  writer.reads("v", attention.v, by_axis());
  define_result(writer, attention, 1);
  writer.line("attend<{}, {}, {}>(sizes, scale, q, k, v, y, mask);", kThreads, items,
              attention.is_causal());
  const Size warps = attention.jobs(1) * ceil_div(attention.v.size(3), 32 * items);
  const auto flops = static_cast<double>(offers.operation.flops().hint());
  offers.add("warp_per_query", {writer.finish(ceil_div(warps, kThreads / 32), kThreads)},
             3e-6 + 200 * flops / offers.target.half_flops_per_second);
}

void add_attention_tactics(const Operation& operation, const TacticContext& context,
                           std::vector<Tactic>& tactics) {
  if (operation.op != Op::kAttention && operation.op != Op::kRangedAttention) return;
  const Offers offers = {operation, context.target, tactics};
  const Attention attention(offers);
  if (element_count(attention.y.shape) == 0) return;
  if (context.target.architecture < 80 || !suits_tensor_cores(attention)) {
    for (const int rows : {2, 4, 8}) offer_in_tiles(offers, rows);
    return;
  }

  const bool is_narrow = attention.v.size(3).value() <= 64;
  const int64_t key_steps = divide_up(attention.keys().hint(), 32);
  for (const int64_t most_warps : {attention.queries().hint() <= 16 && is_narrow ? 8 : 4, 4, 2}) {
    if (key_steps < 2) break;
    offer_in_warps(offers, static_cast<int>(std::min(key_steps, most_warps)), 1, true);
  }
  offer_in_warps(offers, 4, 1, false);
  if (is_narrow && attention.queries().hint() > 64) offer_in_warps(offers, 4, 2, false);

  if (operation.op == Op::kRangedAttention) return;
  if (!context.target.has_wgmma || !suits_copy_engine(attention)) return;
  for (int groups = 1; groups <= (is_narrow ? 4 : 3); ++groups) {
    if (attention.queries().hint() <= 64 * (groups - 1)) break;
    for (const int splits : {1, 2}) {
      offer_in_warpgroups(offers, {groups, splits, false});
      if (groups > 1) offer_in_warpgroups(offers, {groups, splits, true});
    }
  }
}

}  // namespace ingot::cuda

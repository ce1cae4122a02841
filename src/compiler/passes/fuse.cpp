// A map takes in the maps before it, and is then taken in by the operation that it follows. The
// fused node stands where the last of its parts stood, so all that it reads is computed before it.
#include <algorithm>

#include "compiler/lower/strides.h"
#include "compiler/passes/origins.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/program_composer.h"

namespace ingot {
namespace {

int references(const Node& node, Value value) {
  return static_cast<int>(std::count(node.inputs.begin(), node.inputs.end(), value));
}

bool is_only_read_by(const Rewriter& b, Value value, const Node& reader) {
  return b.use_count(value) == references(reader, value);
}

// The one computed last comes first.
std::vector<Value> latest_first(Rewriter& b, std::vector<Value> values) {
  std::stable_sort(values.begin(), values.end(),
                   [&](Value x, Value y) { return b.depth(x) > b.depth(y); });
  return values;
}

bool is_layer(Value value) {
  return value.op() == Op::kMatMul || value.op() == Op::kConv;
}

// Whether `map` could become the epilogue of a matrix product or a convolution.
bool follows_a_layer(const Rewriter& b, const Node& map) {
  return std::any_of(map.inputs.begin(), map.inputs.end(),
                     [&](Value x) { return is_layer(x) && is_only_read_by(b, x, map); });
}

// Each reader is better off with the narrower operand.
bool is_widening_cast(Value value) {
  return is(value, ScalarFn::kCast) && size_of(operand(value).dtype()) < size_of(value.dtype());
}

class MapGroup {
 public:
  MapGroup(Rewriter& rewriter, const Node& map)
      : b_(rewriter), map_(map), has_layer_(follows_a_layer(rewriter, map)) {}

  Value fuse() {
    while (grow()) {
    }
    const ProgramComposer composed(map_, members_);
    const bool is_unchanged = members_.empty() && composed.inputs().size() == map_.inputs.size();
    if (is_unchanged) return {};
    OriginPtr origin = map_.origin;
    for (const Value member : members_) {
      origin = joined(origin, member.node->origin, /*other_comes_first=*/true);
    }
    b_.set_origin(origin);
    return composed.add_map(b_, map_.results[0]);
  }

 private:
  bool grow() {
    for (const Value candidate : latest_first(b_, ProgramComposer(map_, members_).inputs())) {
      if (candidate.op() != Op::kMap) continue;
      const bool is_private = is_only_read_within(candidate);
      if (!is_private && !is_widening_cast(candidate)) continue;
      // Where two layers meet, each keeps its own bias and activation.
      const bool brings_layer = is_private && follows_a_layer(b_, *candidate.node);
      if (brings_layer && has_layer_) continue;
      members_.push_back(candidate);
      if (ProgramComposer(map_, members_).fits()) {
        has_layer_ |= brings_layer;
        return true;
      }
      members_.pop_back();
    }
    return false;
  }

  bool is_only_read_within(Value value) const {
    int count = references(map_, value);
    for (const Value member : members_) count += references(*member.node, value);
    return count == b_.use_count(value);
  }

  Rewriter& b_;
  const Node& map_;
  bool has_layer_;
  std::vector<Value> members_;
};

Value fuse_map(Rewriter& b, const Node& node) {
  return node.op == Op::kMap ? MapGroup(b, node).fuse() : Value{};
}

// `map` as two maps, of which the second reads no layer but through the first one's 8-bit codes.
Value split_after_codes(Rewriter& b, const Node& map) {
  const std::vector<ScalarInstr>& instrs = map.program.instrs;
  const auto cast = std::find_if(instrs.rbegin(), instrs.rend(), [](const ScalarInstr& instr) {
    return instr.fn == ScalarFn::kCast && is_integer(instr.dtype) && size_of(instr.dtype) == 1;
  });
  if (cast == instrs.rbegin() || cast == instrs.rend()) return {};
  const std::vector<Value> no_maps;
  Node head = map;
  head.program.instrs.resize(instrs.rend() - cast);
  Node tail = map;
  tail.program.instrs[head.program.instrs.size() - 1] = {
      ScalarFn::kInput, cast->dtype, {static_cast<uint16_t>(map.inputs.size())}};
  b.set_origin(map.origin);
  tail.inputs.push_back(
      ProgramComposer(head, no_maps).add_map(b, {cast->dtype, map.results[0].shape}));
  const ProgramComposer rest(tail, no_maps);
  return std::ranges::any_of(rest.inputs(), is_layer) ? Value{} : rest.add_map(b, map.results[0]);
}

// Where two layers meet, one's result is stored. If it is quantised, that should be as codes.
Value read_codes(Rewriter& b, const Node& node) {
  if (node.op != Op::kMap || !follows_a_layer(b, node)) return {};
  Node map = node;
  for (Value& x : map.inputs) {
    if (x.op() != Op::kMap || b.use_count(x) != 1 || !follows_a_layer(b, *x.node)) continue;
    const std::vector<Value> dequantized = {split_after_codes(b, *x.node)};
    if (!dequantized[0]) continue;
    x = dequantized[0];
    b.set_origin(node.origin);
    const ProgramComposer composed(map, dequantized);
    return composed.fits() ? composed.add_map(b, node.results[0]) : Value{};
  }
  return {};
}

// `host` with `map` as its epilogue, if the back end can run that.
std::optional<Node> with_epilogue(const Backend& backend, Value host, const Node& map) {
  const Node& node = *host.node;
  if (!is_kernel(node) || node.op == Op::kMap || node.op == Op::kScatter || node.inputs.empty() ||
      node.results.size() != 1) {
    return std::nullopt;
  }
  const std::vector<Value> no_maps;
  const ProgramComposer composed(map, no_maps, host);
  if (!composed.fits()) return std::nullopt;
  Node fused = node;
  fused.inputs.resize(node.own_input_count());
  fused.inputs.insert(fused.inputs.end(), composed.inputs().begin() + 1, composed.inputs().end());
  fused.program = composed.program();
  fused.origin = joined(node.origin, map.origin, /*other_comes_first=*/false);
  fused.results[0].dtype = map.results[0].dtype;
  if (fused.program.input_count() == 0 || !backend.accepts_epilogue(fused)) return std::nullopt;
  return fused;
}

std::optional<Node> as_epilogue(Rewriter& b, const Backend& backend, const Node& map) {
  std::vector<Value> hosts = latest_first(b, map.inputs);
  for (const Value host : hosts) {
    if (!is_only_read_by(b, host, map)) continue;
    if (std::optional<Node> fused = with_epilogue(backend, host, map)) return fused;
  }
  return std::nullopt;
}

// The reshapes and permutations that lead to `value` and nowhere else, the last first.
std::vector<const Node*> private_views(const Rewriter& b, Value value) {
  std::vector<const Node*> views;
  while ((value.op() == Op::kReshape || value.op() == Op::kPermute) && b.use_count(value) == 1) {
    views.push_back(value.node);
    value = operand(value);
  }
  if (b.use_count(value) != 1) views.clear();
  return views;
}

// What `views` would turn into `value`, unless that is likely to need a copy.
Value before_views(Builder& b, Value value, const std::vector<const Node*>& views) {
  std::optional<TensorRef> strides =
      temporary(value.dtype(), compact_shape(value)).broadcast(value.shape());
  for (const Node* view : views) {
    strides = undo_view(*view, *strides);
    if (!strides) return {};
    value = view->op == Op::kReshape
                ? b.reshape(value, view->inputs[0].shape())
                : b.permute(value, inverse_permutation(view->get(attr::kAxes)));
  }
  return value;
}

Value sink_views_past(Rewriter& b, const Backend& backend, const Node& map, Value viewed) {
  const std::vector<const Node*> views = private_views(b, viewed);
  if (views.empty() || !before_views(b, viewed, views)) return {};
  const Value producer = views.back()->inputs[0];
  std::vector<Value> operands;
  for (const Value x : map.inputs) {
    operands.push_back(x == viewed ? producer : before_views(b, x, views));
    if (!operands.back()) return {};
  }
  Value result = b.map(map.program, std::move(operands));
  if (producer.op() != Op::kMap && !with_epilogue(backend, producer, *result.node)) return {};
  for (auto view = views.rbegin(); view != views.rend(); ++view)
    result = reapply(b, **view, result);
  return result;
}

Value sink(Rewriter& b, const Backend& backend, const Node& node) {
  if (node.op != Op::kMap || as_epilogue(b, backend, node)) return {};
  for (const Value input : latest_first(b, node.inputs)) {
    if (const Value result = sink_views_past(b, backend, node, input)) return result;
  }
  return {};
}

}  // namespace

Rewrites fuse_maps() {
  return {{"fuse maps", fuse_map}};
}

Rewrites store_codes() {
  return {{"store codes", read_codes}};
}

Rewrites sink_views(const Backend& backend) {
  return {{"sink views", [&](Rewriter& b, const Node& node) { return sink(b, backend, node); }}};
}

Rewrites fuse_epilogues(const Backend& backend) {
  return {{"fuse epilogue", [&](Rewriter& b, const Node& node) {
             auto fused = node.op == Op::kMap ? as_epilogue(b, backend, node) : std::nullopt;
             return fused ? b.add(std::move(*fused)).result() : Value{};
           }}};
}

}  // namespace ingot

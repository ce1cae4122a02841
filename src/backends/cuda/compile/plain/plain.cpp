#include "backends/cuda/compile/plain/plain.h"

#include <algorithm>
#include <cstring>

#include "backends/cuda/compile/decode/tactics.h"
#include "backends/cuda/compile/plain/fused_layers.h"
#include "backends/cuda/compile/plain/norm_codes.h"
#include "compiler/ir/builder.h"

namespace ingot::cuda {
namespace {

constexpr double kLaunchSeconds = 1e-6;

double distinct_bytes(const std::vector<TensorRef>& tensors) {
  double bytes = 0;
  for (const TensorRef& tensor : tensors) {
    const int64_t elements = std::min(element_count(tensor.shape).hint(), tensor.extent().hint());
    bytes += static_cast<double>(std::max<int64_t>(elements, 0)) * size_of(tensor.dtype);
  }
  return bytes;
}

double least_seconds(const Operation& operation, const Target& target, size_t launches) {
  const double bytes = distinct_bytes(operation.inputs) + distinct_bytes(operation.outputs);
  return kLaunchSeconds * static_cast<double>(launches) + bytes / target.bytes_per_second;
}

}  // namespace

void Offers::add(const std::string& name, std::vector<Action> actions, double extra_seconds) const {
  if (std::ranges::count(tactics, name, &Tactic::name) != 0) return;
  const double seconds = least_seconds(operation, target, actions.size()) + extra_seconds;
  tactics.push_back({name, std::move(actions), seconds});
}

TensorRef with_first_axis_innermost(const TensorRef& tensor) {
  if (!tensor.is_constant() || !tensor.offset.is_constant() || !is_static(tensor.shape) ||
      !is_static(tensor.strides)) {
    return tensor;
  }
  Ints order = axes_between(1, tensor.rank());
  order.push_back(0);
  const TensorRef turned = tensor.permuted(order);
  const Ints shape = hints(turned.shape);
  const Ints strides = hints(turned.strides);
  const int bytes = size_of(tensor.dtype);
  const std::byte* from = tensor.buffer->constant->data() + tensor.offset.value() * bytes;
  const auto packed = allocate_constant(tensor.dtype, shape);
  const int64_t count = packed->element_count();
  for (int64_t i = 0; i < count; ++i) {
    int64_t at = 0;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      at += rest % shape[axis] * strides[axis];
    }
    std::memcpy(packed->storage.get() + i * bytes, from + at * bytes, bytes);
  }
  return constant_tensor(packed).permuted(inverse_permutation(order));
}

Ints axes_except(const TensorRef& tensor, const Ints& left_out) {
  Ints axes = axes_between(0, tensor.rank());
  std::erase_if(axes, [&](int64_t axis) { return std::ranges::count(left_out, axis) != 0; });
  return ordered_as_in(tensor, axes);
}

std::string reducer_type(Reduction reduction, DType dtype) {
  static constexpr const char* kNames[] = {"Last", "Sum", "Product", "Max", "Min", "Mean"};
  return fmt::format("{}<{}>", kNames[static_cast<int>(reduction)], value_type(dtype));
}

void offer_in_stages(const Offers& offers, const std::vector<Operation>& stages) {
  Tactic reference = {"plain_stages"};
  Tactic tuned = {"stages", {stages.begin(), stages.end()}};
  for (const Operation& stage : stages) {
    std::vector<Tactic> tactics;
    add_plain_tactics(stage, {offers.target}, tactics);
    const Tactic& first = tactics.at(0);
    reference.actions.insert(reference.actions.end(), first.actions.begin(), first.actions.end());
    reference.estimated_seconds += first.estimated_seconds + kLaunchSeconds;
    tuned.estimated_seconds += least_seconds(stage, offers.target, 1);
  }
  offers.tactics.push_back(std::move(reference));
  offers.tactics.push_back(std::move(tuned));
}

void add_plain_tactics(const Operation& operation, const TacticContext& context,
                       std::vector<Tactic>& tactics) {
  const Offers offers = {operation, context.target, tactics};
  const auto is_empty = [](const TensorRef& tensor) { return element_count(tensor.shape) == 0; };
  if (operation.op != Op::kCustom && std::ranges::all_of(operation.outputs, is_empty)) {
    return offers.add("nothing", {});
  }
  switch (operation.op) {
    case Op::kMap: return offer_map(offers);
    case Op::kIota: return offer_iota(offers);
    case Op::kPad: return offer_pad(offers);
    case Op::kGather: return offer_gather(offers);
    case Op::kScatter: return offer_scatter(offers);
    case Op::kReduce:
    case Op::kArgReduce: return offer_reduce(offers);
    case Op::kQuantizedMatMul: return decode::offer_dequantized(offers);
    case Op::kScan: return offer_scan(offers);
    case Op::kSort: return offer_sort(offers);
    case Op::kSuppress: return offer_suppress(offers);
    case Op::kSoftmax: return offer_softmax(offers);
    case Op::kNorm: return offer_norm(offers);
    case Op::kRecurrent: return offer_recurrent(offers);
    case Op::kPool: return offer_pool(offers);
    case Op::kMatMul: return offer_product(offers);
    case Op::kConv: offer_product(offers); return offer_depthwise(offers);
    case Op::kRangedAttention:
    case Op::kAttention: return offer_reference_attention(offers);
    case Op::kCustom:
      if (operation.get(attr::kName) == kSqueezeExcite) offer_squeeze_excite(offers);
      if (operation.get(attr::kName) == kExpandDepthwise) offer_expand_depthwise(offers);
      if (operation.get(attr::kName) == kNormWithCodes) offer_norm(offers);
      return;
    default: return;
  }
}

}  // namespace ingot::cuda

#include "compiler/plan/layout.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "compiler/error.h"
#include "compiler/plan/arena.h"

namespace ingot {
namespace {

class LayoutMaker {
 public:
  explicit LayoutMaker(const Plan& plan) : plan_(plan), sizes_(layout_.sizes) {}

  PlanLayout make(int reuse_distance) {
    layout_.stages = find_stages(plan_);
    for (const SymbolSource& source : layout_.stages.symbols) {
      sizes_.declare(source.symbol, source.stage);
    }
    add_ports();
    add_steps();
    lay_out_arenas(reuse_distance);
    sort_by_stage();
    return std::move(layout_);
  }

 private:
  // A buffer belongs to the stage that gives its size, so that growing it moves nothing older.
  uint32_t stage_of(const Buffer& buffer) {
    const uint32_t stage = sizes_[sizes_.add(buffer.bytes)].stage;
    const auto& outputs = layout_.ports.outputs;
    if (buffer.storage != Storage::kOutput || buffer.index >= outputs.size()) return stage;
    return std::max(stage, layout_.tensors[outputs[buffer.index]].stage);
  }

  TensorId add_tensor(const TensorRef& tensor, uint32_t latest_stage, const std::string& user) {
    if (tensor.rank() > kMaxRank) {
      refuse("{} has a tensor of rank {}, and the most is {}", user, tensor.rank(), kMaxRank);
    }
    PlacedTensor placed = {tensor.buffer.get(), tensor.dtype, sizes_.add(tensor.offset),
                           sizes_.add(tensor.shape), sizes_.add(tensor.strides)};
    std::vector<SizeId> key = placed.shape;
    key.insert(key.end(), placed.strides.begin(), placed.strides.end());
    key.push_back(placed.offset);
    placed.stage = stage_of(*tensor.buffer);
    for (const SizeId size : key) {
      placed.stage = std::max(placed.stage, sizes_[size].stage);
      placed.is_static = placed.is_static && sizes_.is_constant(size);
    }
    if (placed.stage > latest_stage) {
      raise(INGOT_INTERNAL, "internal error: {} uses {} before all its sizes are known", user,
            tensor.to_string());
    }
    key.push_back(static_cast<SizeId>(tensor.dtype));
    const auto [entry, is_new] =
        ids_.try_emplace({placed.buffer, std::move(key)}, layout_.tensors.size());
    if (is_new) layout_.tensors.push_back(std::move(placed));
    return entry->second;
  }

  void add_ports() {
    for (const PlanTensor& input : plan_.inputs) {
      layout_.ports.inputs.push_back(add_tensor(input.tensor, 0, input.name));
    }
    for (const PlanTensor& output : plan_.outputs) {
      const TensorId id = add_tensor(output.tensor, layout_.stages.count - 1, output.name);
      layout_.ports.outputs.push_back(id);
    }
  }

  void add_steps() {
    uint32_t stage = 0;
    for (size_t index = 0; index < plan_.steps.size(); ++index) {
      const Step& step = plan_.steps[index];
      StepOperands& operands = layout_.steps.emplace_back();
      for (const TensorRef& input : step.inputs) {
        operands.inputs.push_back(add_tensor(input, stage, step.label));
      }
      stage = std::max(stage, layout_.stages.defined_by_step[index]);
      for (const TensorRef& output : step.outputs) {
        operands.outputs.push_back(add_tensor(output, stage, step.label));
      }
    }
  }

  void lay_out_arenas(int reuse_distance) {
    std::vector<std::vector<Lifetime>> by_stage(layout_.stages.count);
    for (const Lifetime& lifetime : find_lifetimes(plan_.steps, reuse_distance)) {
      by_stage[stage_of(*lifetime.buffer)].push_back(lifetime);
    }
    std::unordered_map<const Buffer*, SizeId> starts;
    for (const std::vector<Lifetime>& lifetimes : by_stage) {
      const ArenaLayout arena = lay_out_arena(lifetimes, sizes_);
      layout_.arena_bytes.push_back(arena.bytes);
      for (size_t i = 0; i < lifetimes.size(); ++i) starts[lifetimes[i].buffer] = arena.starts[i];
    }
    for (PlacedTensor& tensor : layout_.tensors) {
      if (tensor.buffer->storage != Storage::kArena) continue;
      tensor.arena = stage_of(*tensor.buffer);
      tensor.buffer_start = starts.at(tensor.buffer);
      tensor.buffer_bytes = sizes_.add(tensor.buffer->bytes);
    }
  }

  void sort_by_stage() {
    std::vector<TensorId> next_in_stage(layout_.stages.count + 1);
    for (const PlacedTensor& tensor : layout_.tensors) ++next_in_stage[tensor.stage + 1];
    for (uint32_t stage = 1; stage < next_in_stage.size(); ++stage) {
      next_in_stage[stage] += next_in_stage[stage - 1];
    }
    std::vector<TensorId> new_ids;
    std::vector<PlacedTensor> sorted(layout_.tensors.size());
    for (PlacedTensor& tensor : layout_.tensors) {
      new_ids.push_back(next_in_stage[tensor.stage]++);
      sorted[new_ids.back()] = std::move(tensor);
    }
    layout_.tensors = std::move(sorted);

    const auto renumber = [&](StepOperands& operands) {
      for (TensorId& id : operands.inputs) id = new_ids[id];
      for (TensorId& id : operands.outputs) id = new_ids[id];
    };
    renumber(layout_.ports);
    for (StepOperands& operands : layout_.steps) renumber(operands);
  }

  const Plan& plan_;
  PlanLayout layout_;
  SizeTable& sizes_;
  std::map<std::pair<const Buffer*, std::vector<SizeId>>, TensorId> ids_;
};

}  // namespace

PlanLayout lay_out(const Plan& plan, int reuse_distance) {
  return LayoutMaker(plan).make(reuse_distance);
}

}  // namespace ingot

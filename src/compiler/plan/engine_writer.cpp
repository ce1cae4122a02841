#include "compiler/plan/engine_writer.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/error.h"
#include "compiler/plan/layout.h"

namespace ingot {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
template <typename Table>
using Tables = Offset<flatbuffers::Vector<Offset<Table>>>;

static_assert(static_cast<int>(StepKind::kJumpUnless) ==
              static_cast<int>(fb::StepKind::JumpUnless));

// What the plans of one engine write to, and share.
struct EngineParts {
  FlatBufferBuilder& builder;
  Sections& sections;
  std::vector<const Buffer*> states;
  std::map<std::string, uint32_t> state_indices;
  std::vector<std::string> host_operators;

  uint32_t state_index(const Buffer& state) {
    const auto [entry, is_new] = state_indices.try_emplace(state.name, states.size());
    if (is_new) states.push_back(&state);
    const Constant& first = *states[entry->second]->constant;
    if (first.dtype != state.constant->dtype || first.shape != state.constant->shape) {
      raise(INGOT_INVALID_ARGUMENT,
            "methods share the buffer '{}' by name, but give it different shapes or dtypes",
            state.name);
    }
    return entry->second;
  }

  uint32_t host_operator_index(const std::string& name) {
    const auto found = std::find(host_operators.begin(), host_operators.end(), name);
    if (found != host_operators.end()) return found - host_operators.begin();
    host_operators.push_back(name);
    return host_operators.size() - 1;
  }
};

SizeId add_known(SizeTable& sizes, const Size& size) {
  const SizeId id = sizes.add(size);
  if (sizes[id].stage == SizeTable::kNever) {
    raise(INGOT_INTERNAL, "internal error: no input or step gives the size {}", size.to_string());
  }
  return id;
}

Offset<fb::Attribute> write_attribute(EngineParts& parts, SizeTable& sizes,
                                      const Attributes::Entry& entry) {
  FlatBufferBuilder& builder = parts.builder;
  const auto& [name, value] = entry;
  const auto key = builder.CreateSharedString(name);
  const flatbuffers::nullopt_t none = flatbuffers::nullopt;
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return fb::CreateAttribute(builder, key, *integer);
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return fb::CreateAttribute(builder, key, none, *real);
  }
  if (const auto* text = std::get_if<std::string>(&value)) {
    return fb::CreateAttribute(builder, key, none, none, builder.CreateSharedString(*text));
  }
  if (const auto* integers = std::get_if<Ints>(&value)) {
    return fb::CreateAttribute(builder, key, none, none, 0, builder.CreateVector(*integers));
  }
  if (const auto* list = std::get_if<Sizes>(&value)) {
    std::vector<SizeId> ids;
    for (const Size& size : *list) ids.push_back(add_known(sizes, size));
    return fb::CreateAttribute(builder, key, none, none, 0, 0, builder.CreateVector(ids));
  }
  const auto& constant = std::get<ConstantPtr>(value);
  if (constant == nullptr) return fb::CreateAttribute(builder, key);
  return fb::CreateAttribute(builder, key, none, none, 0, 0, 0, parts.sections.add(constant));
}

Tables<fb::Attribute> write_attributes(EngineParts& parts, SizeTable& sizes,
                                       const Attributes& attributes) {
  std::vector<Offset<fb::Attribute>> tables;
  for (const Attributes::Entry& entry : attributes.entries()) {
    tables.push_back(write_attribute(parts, sizes, entry));
  }
  return tables.empty() ? 0 : parts.builder.CreateVector(tables);
}

class PlanWriter {
 public:
  PlanWriter(EngineParts& parts, const Plan& plan, int reuse_distance)
      : parts_(parts),
        builder_(parts.builder),
        plan_(plan),
        layout_(lay_out(plan, reuse_distance)),
        sizes_(layout_.sizes) {}

  Offset<fb::Plan> write() {
    const auto symbols = write_symbols();
    const auto tensors = write_tensors();
    const auto inputs = write_ports(plan_.inputs, layout_.ports.inputs);
    const auto outputs = write_ports(plan_.outputs, layout_.ports.outputs);
    const auto steps = write_steps();
    const auto stages = write_stages();  // after all that adds sizes
    std::vector<int64_t> typical;
    for (const SizeTable::Entry& entry : sizes_.entries()) typical.push_back(entry.hint);
    return fb::CreatePlan(builder_, builder_.CreateVector(typical), symbols, stages, tensors,
                          inputs, outputs, steps);
  }

  PlanFootprint footprint() const {
    PlanFootprint footprint;
    for (const uint32_t section : weights_) {
      footprint.weight_bytes += parts_.sections.contents()[section].size();
    }
    for (const uint32_t state : states_) {
      footprint.state_bytes += parts_.states[state]->constant->byte_count();
    }
    for (const SizeId bytes : layout_.arena_bytes) footprint.arena_bytes += sizes_[bytes].hint;
    return footprint;
  }

 private:
  Tables<fb::Symbol> write_symbols() {
    std::vector<Offset<fb::Symbol>> tables;
    for (const SymbolSource& source : layout_.stages.symbols) {
      const Symbol& symbol = source.symbol;
      tables.push_back(fb::CreateSymbol(builder_, builder_.CreateSharedString(symbol.name),
                                        symbol.range.min, symbol.range.max, source.operand,
                                        source.axis, source.scale, source.shift));
    }
    return builder_.CreateVector(tables);
  }

  uint32_t buffer_index(const PlacedTensor& tensor) {
    const Buffer& buffer = *tensor.buffer;
    switch (buffer.storage) {
      case Storage::kArena: return tensor.arena;
      case Storage::kConstant: return *weights_.insert(parts_.sections.add(buffer.constant)).first;
      case Storage::kState: return *states_.insert(parts_.state_index(buffer)).first;
      default: return buffer.index;
    }
  }

  Tables<fb::Tensor> write_tensors() {
    std::vector<Offset<fb::Tensor>> tables;
    for (const PlacedTensor& tensor : layout_.tensors) {
      const auto shape = builder_.CreateVector(tensor.shape);
      const auto strides = builder_.CreateVector(tensor.strides);
      tables.push_back(fb::CreateTensor(builder_, static_cast<uint8_t>(tensor.buffer->storage),
                                        static_cast<uint8_t>(tensor.dtype), tensor.is_static,
                                        tensor.stage, buffer_index(tensor), tensor.buffer_start,
                                        tensor.buffer_bytes, tensor.offset, shape, strides));
    }
    return builder_.CreateVector(tables);
  }

  Offset<fb::Port> write_port(const PlanTensor& port, TensorId id) {
    Ints least;
    Ints most;
    uint32_t data_dependent_axes = 0;
    for (int axis = 0; axis < port.tensor.rank(); ++axis) {
      const Range range = port.tensor.size(axis).range();
      least.push_back(std::max<int64_t>(range.min, 0));
      most.push_back(range.max);
      if (sizes_[layout_.tensors[id].shape[axis]].stage > 0) data_dependent_axes |= 1U << axis;
    }
    const auto name = builder_.CreateSharedString(port.name);
    const auto min_shape = builder_.CreateVector(least);
    const auto max_shape = builder_.CreateVector(most);
    return fb::CreatePort(builder_, name, id, min_shape, max_shape, port.is_mutated,
                          data_dependent_axes);
  }

  Tables<fb::Port> write_ports(const std::vector<PlanTensor>& ports,
                               const std::vector<TensorId>& ids) {
    std::vector<Offset<fb::Port>> tables;
    tables.reserve(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) tables.push_back(write_port(ports[i], ids[i]));
    return builder_.CreateVector(tables);
  }

  Offset<fb::Step> write_step(size_t index) {
    const Step& step = plan_.steps[index];
    const auto kernel = builder_.CreateSharedString(kernel_name(step));
    const auto inputs = builder_.CreateVector(layout_.steps[index].inputs);
    const auto outputs = builder_.CreateVector(layout_.steps[index].outputs);
    const auto attributes = write_attributes(parts_, sizes_, step.attributes);
    std::vector<fb::Scalar> scalars;
    scalars.reserve(step.program.instrs.size());
    for (const ScalarInstr& instr : step.program.instrs) {
      scalars.emplace_back(static_cast<uint8_t>(instr.fn), static_cast<uint8_t>(instr.dtype),
                           instr.operands[0], instr.operands[1], instr.operands[2], instr.bits);
    }
    const auto program = scalars.empty() ? 0 : builder_.CreateVectorOfStructs(scalars);
    const uint32_t target = step.kind == StepKind::kHostCall
                                ? parts_.host_operator_index(step.attributes.get(attr::kName))
                                : step.target;
    const auto label = builder_.CreateSharedString(step.label);
    const auto module = builder_.CreateSharedString(step.origin ? step.origin->module : "");
    return fb::CreateStep(builder_, static_cast<fb::StepKind>(step.kind), kernel, inputs, outputs,
                          attributes, program, target, layout_.stages.defined_by_step[index], label,
                          module, add_known(sizes_, step.flops));
  }

  Tables<fb::Step> write_steps() {
    std::vector<Offset<fb::Step>> tables;
    tables.reserve(plan_.steps.size());
    for (size_t index = 0; index < plan_.steps.size(); ++index) tables.push_back(write_step(index));
    return builder_.CreateVector(tables);
  }

  struct StageParts {
    uint32_t symbols = 0;
    uint32_t tensors = 0;
    std::vector<fb::SizeInstr> program;
    std::vector<Offset<fb::Guard>> guards;
  };

  std::vector<StageParts> divide_among_stages() {
    std::vector<StageParts> stages(layout_.stages.count);
    for (const SymbolSource& source : layout_.stages.symbols) ++stages[source.stage].symbols;
    for (const PlacedTensor& tensor : layout_.tensors) ++stages[tensor.stage].tensors;
    for (const Guard& guard : layout_.stages.guards) {
      const SizeId size = sizes_.add(guard.at_least_zero);
      // Its symbols belonged to code that has since been removed.
      if (sizes_[size].stage == SizeTable::kNever) continue;
      stages[sizes_[size].stage].guards.push_back(
          fb::CreateGuard(builder_, size, builder_.CreateSharedString(guard.message)));
    }
    for (SizeId id = 0; id < sizes_.entries().size(); ++id) {
      const SizeTable::Entry& entry = sizes_[id];
      if (entry.form != SizeTable::Form::kFunction || entry.stage == SizeTable::kNever) continue;
      stages[entry.stage].program.emplace_back(static_cast<uint32_t>(entry.fn), id, entry.left,
                                               entry.right);
    }
    return stages;
  }

  Tables<fb::Stage> write_stages() {
    std::vector<Offset<fb::Stage>> tables;
    uint32_t symbols_end = 0;
    uint32_t tensors_end = 0;
    for (const StageParts& stage : divide_among_stages()) {
      symbols_end += stage.symbols;
      tensors_end += stage.tensors;
      const auto program = builder_.CreateVectorOfStructs(stage.program);
      const auto guards = builder_.CreateVector(stage.guards);
      tables.push_back(fb::CreateStage(builder_, symbols_end, tensors_end, program, guards,
                                       layout_.arena_bytes[tables.size()]));
    }
    return builder_.CreateVector(tables);
  }

  EngineParts& parts_;
  FlatBufferBuilder& builder_;
  const Plan& plan_;
  PlanLayout layout_;
  SizeTable& sizes_;
  std::set<uint32_t> weights_;
  std::set<uint32_t> states_;
};

Tables<fb::Method> write_methods(FlatBufferBuilder& builder, const std::vector<Plan>& plans) {
  std::vector<Offset<fb::Method>> tables;
  std::set<std::string> written;
  for (const Plan& first : plans) {
    if (!written.insert(first.method).second) continue;
    std::vector<uint32_t> variants;
    for (uint32_t index = 0; index < plans.size(); ++index) {
      const Plan& plan = plans[index];
      if (plan.method != first.method) continue;
      if (plan.inputs.size() != first.inputs.size() ||
          plan.outputs.size() != first.outputs.size()) {
        raise(INGOT_INVALID_ARGUMENT,
              "method '{}': expected every variant to have {} inputs and {} outputs, got one with "
              "{} and {}",
              first.method, first.inputs.size(), first.outputs.size(), plan.inputs.size(),
              plan.outputs.size());
      }
      variants.push_back(index);
    }
    tables.push_back(fb::CreateMethodDirect(builder, first.method.c_str(), &variants));
  }
  return builder.CreateVector(tables);
}

Tables<fb::State> write_states(EngineParts& parts) {
  std::vector<Offset<fb::State>> tables;
  for (const Buffer* state : parts.states) {
    const ConstantPtr& initial = state->constant;
    const uint32_t section =
        parts.sections.add(is_long_run_of_zeros(*initial) ? zero_page() : initial);
    tables.push_back(
        fb::CreateStateDirect(parts.builder, state->name.c_str(), section, initial->byte_count()));
  }
  return parts.builder.CreateVector(tables);
}

}  // namespace

Offset<fb::Engine> write_engine(const CompiledEngine& engine, FlatBufferBuilder& builder,
                                Sections& sections, std::vector<PlanFootprint>& footprints) {
  EngineParts parts = {builder, sections};
  std::vector<Offset<fb::Plan>> plan_tables;
  for (const Plan& plan : engine.plans) {
    PlanWriter writer(parts, plan, engine.reuse_distance);
    plan_tables.push_back(writer.write());
    footprints.push_back(writer.footprint());
  }
  SizeTable no_sizes;
  const auto attributes = write_attributes(parts, no_sizes, engine.attributes);
  expect(no_sizes.entries().empty(), "an engine's attributes to hold no sizes");

  const auto target = builder.CreateString(engine.target);
  const auto methods = write_methods(builder, engine.plans);
  const auto plans = builder.CreateVector(plan_tables);
  const auto states = write_states(parts);
  const auto host_operators = builder.CreateVectorOfStrings(parts.host_operators);
  return fb::CreateEngine(builder, engine.device, target, engine.version, attributes, methods,
                          plans, states, host_operators);
}

}  // namespace ingot

#include "format/verify.h"

#include <iterator>

#include "format/metadata.h"
#include "format/size_fn.h"
#include "runtime/plan_view.h"

namespace ingot::format {
namespace {

Status unsound(const char* what) {
  return fail(INGOT_BAD_FILE, "the file is damaged: it has %s", what);
}

bool all_below(std::span<const uint32_t> indices, size_t end) {
  for (const uint32_t index : indices) {
    if (index >= end) return false;
  }
  return true;
}

// FlatBuffers' own verifier checks only the alignment of a vector's length.
template <typename T>
bool is_aligned(std::span<const T> items) {
  return items.empty() || reinterpret_cast<uintptr_t>(items.data()) % alignof(T) == 0;
}

bool are_sound(const flatbuffers::Vector<flatbuffers::Offset<fb::Attribute>>* attributes,
               size_t size_count, const fb::File& file) {
  if (attributes == nullptr) return true;
  for (const fb::Attribute* attribute : *attributes) {
    const auto section = attribute->section();
    if (section.has_value() && *section >= file.sections()->size()) return false;
    if (!all_below(items(attribute->sizes()), size_count)) return false;
    if (!is_aligned(items(attribute->integers()))) return false;
  }
  return true;
}

// kScalarFnInfo without the names, which with their relocations would be 6% of the runtime core.
struct Signature {
  uint8_t arity;
  ScalarDomain domain;
  bool gives_bool;
};

constexpr Signature kSignatures[] = {
#define INGOT_SIGNATURE(enumerator, name, arity, domain, gives_bool) \
  {arity, ScalarDomain::domain, gives_bool},
    INGOT_SCALAR_FUNCTIONS(INGOT_SIGNATURE)
#undef INGOT_SIGNATURE
};

bool is_well_typed(const ScalarInstr& instr, std::span<const ScalarInstr> earlier) {
  if (static_cast<size_t>(instr.fn) >= std::size(kSignatures)) return false;
  if (static_cast<int>(instr.dtype) >= kDTypeCount) return false;
  const Signature& info = kSignatures[static_cast<size_t>(instr.fn)];
  for (int i = 0; i < info.arity; ++i) {
    if (instr.operands[i] >= earlier.size()) return false;
  }
  if (info.arity == 0 || instr.fn == ScalarFn::kCast) return true;

  const DType dtype = earlier[instr.operands[info.arity - 1]].dtype;
  for (int i = 0; i < info.arity; ++i) {
    const bool is_condition = instr.fn == ScalarFn::kSelect && i == 0;
    if (earlier[instr.operands[i]].dtype != (is_condition ? DType::kBool : dtype)) return false;
  }
  const bool is_in_domain =
      info.domain == ScalarDomain::kAny || (info.domain == ScalarDomain::kFloat) == is_float(dtype);
  return is_in_domain && instr.dtype == (info.gives_bool ? DType::kBool : dtype);
}

class PlanVerifier {
 public:
  PlanVerifier(const fb::File& file, const fb::Engine& engine, const fb::Plan& plan)
      : file_(file), engine_(engine), plan_(plan), size_count_(plan.sizes()->size()) {}

  Status verify() const {
    if (!is_aligned(items(plan_.sizes())) || !has_sound_stages()) {
      return unsound("an unsound size program");
    }
    for (const fb::Tensor* tensor : *plan_.tensors()) {
      if (!has_sound_layout(*tensor)) return unsound("a tensor with a bad dtype, rank or size");
    }
    if (!are_sound(*plan_.inputs(), Storage::kInput) ||
        !are_sound(*plan_.outputs(), Storage::kOutput) || !inputs_define_symbols()) {
      return unsound("an unsound input or output");
    }
    for (const fb::Tensor* tensor : *plan_.tensors()) {
      if (!has_sound_buffer(*tensor)) return unsound("a tensor with no buffer");
    }
    if (!tensors_fit_their_buffers()) return unsound("a tensor outside its buffer");
    for (const fb::Step* step : *plan_.steps()) {
      if (!has_sound_operands(*step) || !suits_its_kind(*step)) return unsound("an unsound step");
    }
    return {};
  }

 private:
  using Ports = flatbuffers::Vector<flatbuffers::Offset<fb::Port>>;

  const fb::Tensor& tensor(uint32_t index) const { return *plan_.tensors()->Get(index); }

  uint32_t first_symbol(uint32_t stage) const {
    return stage == 0 ? 0 : plan_.stages()->Get(stage - 1)->symbols_end();
  }

  bool has_sound_sizes(const fb::Stage& stage) const {
    for (const fb::SizeInstr& instr : items(stage.program())) {
      if (instr.fn() >= kSizeFnCount || instr.result() < plan_.symbols()->size()) return false;
      if (instr.result() >= size_count_) return false;
      if (instr.left() >= instr.result() || instr.right() >= instr.result()) return false;
    }
    for (const fb::Guard* guard : *stage.guards()) {
      if (guard->at_least_zero() >= size_count_) return false;
    }
    return stage.arena_bytes() < size_count_;
  }

  bool has_sound_stages() const {
    uint32_t symbols = 0;
    uint32_t tensors = 0;
    for (uint32_t index = 0; index < plan_.stages()->size(); ++index) {
      const fb::Stage& stage = *plan_.stages()->Get(index);
      if (stage.symbols_end() < symbols || stage.tensors_end() < tensors) return false;
      if (stage.tensors_end() > plan_.tensors()->size() || !has_sound_sizes(stage)) return false;
      symbols = stage.symbols_end();
      for (; tensors < stage.tensors_end(); ++tensors) {
        if (tensor(tensors).stage() != index) return false;
      }
    }
    return plan_.stages()->size() > 0 && tensors == plan_.tensors()->size() &&
           symbols == plan_.symbols()->size() && symbols <= size_count_;
  }

  bool has_sound_layout(const fb::Tensor& tensor) const {
    const auto shape = items(tensor.shape());
    const auto strides = items(tensor.strides());
    const uint32_t others[] = {tensor.offset(), tensor.buffer_start(), tensor.buffer_bytes()};
    return tensor.dtype() < kDTypeCount && shape.size() <= kMaxRank &&
           strides.size() == shape.size() && all_below(shape, size_count_) &&
           all_below(strides, size_count_) && all_below(others, size_count_);
  }

  bool are_sound(const Ports& ports, Storage storage) const {
    for (uint32_t index = 0; index < ports.size(); ++index) {
      const fb::Port& port = *ports.Get(index);
      if (port.tensor() >= plan_.tensors()->size()) return false;
      const fb::Tensor& whole = tensor(port.tensor());
      if (static_cast<Storage>(whole.storage()) != storage || whole.buffer() != index) return false;
      if (storage == Storage::kInput && whole.stage() != 0) return false;
      for (const auto bound : {items(port.min_shape()), items(port.max_shape())}) {
        if (bound.size() != whole.shape()->size() || !is_aligned(bound)) return false;
      }
    }
    return true;
  }

  // `operand` gives a tensor's index, for each operand that there is.
  template <typename Operand>
  bool are_defined(uint32_t stage, size_t operand_count, Operand operand) const {
    for (uint32_t index = first_symbol(stage); index < first_symbol(stage + 1); ++index) {
      const fb::Symbol& symbol = *plan_.symbols()->Get(index);
      if (symbol.scale() == 0 || symbol.operand() >= operand_count) return false;
      if (symbol.axis() >= tensor(operand(symbol.operand())).shape()->size()) return false;
    }
    return true;
  }

  bool inputs_define_symbols() const {
    return are_defined(0, plan_.inputs()->size(),
                       [&](uint32_t index) { return plan_.inputs()->Get(index)->tensor(); });
  }

  int64_t typical(uint32_t size) const { return plan_.sizes()->Get(size); }

  int64_t typical_reach(const fb::Tensor& tensor) const {
    TensorView view;
    read_layout(tensor, plan_.sizes()->data(), view);
    return bytes_reached(view, typical(tensor.offset()));
  }

  int64_t typical_capacity(const fb::Tensor& view) const {
    const uint32_t buffer = view.buffer();
    switch (static_cast<Storage>(view.storage())) {
      case Storage::kConstant: return static_cast<int64_t>(file_.sections()->Get(buffer)->bytes());
      case Storage::kState: return static_cast<int64_t>(engine_.states()->Get(buffer)->bytes());
      case Storage::kInput: return typical_reach(tensor(plan_.inputs()->Get(buffer)->tensor()));
      case Storage::kOutput: return typical_reach(tensor(plan_.outputs()->Get(buffer)->tensor()));
      case Storage::kArena: break;
    }
    const int64_t arena = typical(plan_.stages()->Get(buffer)->arena_bytes());
    const int64_t start = typical(view.buffer_start());
    const int64_t bytes = typical(view.buffer_bytes());
    return start >= 0 && start <= arena && bytes <= arena - start ? bytes : 0;
  }

  // Whether the typical sizes of stage 0 are ones that a call may have.
  bool accepts_typical_inputs() const {
    for (uint32_t index = 0; index < first_symbol(1); ++index) {
      const fb::Symbol& symbol = *plan_.symbols()->Get(index);
      if (typical(index) < symbol.min() || typical(index) > symbol.max()) return false;
    }
    for (const fb::Guard* guard : *plan_.stages()->Get(0)->guards()) {
      if (typical(guard->at_least_zero()) < 0) return false;
    }
    return true;
  }

  // At the typical sizes, where those are more than a guess. A session checks any others.
  bool tensors_fit_their_buffers() const {
    const bool inputs_are_real = accepts_typical_inputs();
    for (const fb::Tensor* view : *plan_.tensors()) {
      const bool is_weight = static_cast<Storage>(view->storage()) == Storage::kConstant;
      const bool is_known =
          (is_weight && view->is_static()) || (inputs_are_real && view->stage() == 0);
      if (!is_known) continue;
      const int64_t reach = typical_reach(*view);
      if (reach < 0 || reach > typical_capacity(*view)) return false;
    }
    return true;
  }

  bool has_sound_buffer(const fb::Tensor& view) const {
    const uint32_t buffer = view.buffer();
    switch (static_cast<Storage>(view.storage())) {
      case Storage::kArena: return buffer <= view.stage();
      case Storage::kConstant: return buffer < file_.sections()->size();
      case Storage::kState: return buffer < engine_.states()->size();
      case Storage::kInput: return buffer < plan_.inputs()->size();
      case Storage::kOutput:
        return buffer < plan_.outputs()->size() &&
               tensor(plan_.outputs()->Get(buffer)->tensor()).stage() <= view.stage();
    }
    return false;
  }

  bool is_writable(const fb::Tensor& view) const {
    const auto storage = static_cast<Storage>(view.storage());
    if (storage == Storage::kInput) return plan_.inputs()->Get(view.buffer())->is_mutated();
    return storage != Storage::kConstant;
  }

  bool has_sound_operands(const fb::Step& step) const {
    const size_t tensor_count = plan_.tensors()->size();
    if (!all_below(items(step.inputs()), tensor_count)) return false;
    for (const uint32_t output : items(step.outputs())) {
      if (output >= tensor_count || !is_writable(tensor(output))) return false;
    }
    const auto program = program_of(step);
    if (!is_aligned(program) || !format::is_well_typed(program)) return false;
    for (const ScalarInstr& instr : program) {
      // An epilogue has one input more than it takes from the step.
      const bool is_input = instr.fn == ScalarFn::kInput;
      if (is_input && instr.operands[0] > items(step.inputs()).size()) return false;
    }
    return step.flops() < size_count_ && step.stage() < plan_.stages()->size() &&
           format::are_sound(step.attributes(), size_count_, file_);
  }

  bool reads_one(const fb::Step& step, DType dtype) const {
    const auto inputs = items(step.inputs());
    return inputs.size() == 1 && static_cast<DType>(tensor(inputs[0]).dtype()) == dtype;
  }

  bool suits_its_kind(const fb::Step& step) const {
    const uint32_t stage = step.stage();
    const auto outputs = items(step.outputs());
    switch (step.kind()) {
      case fb::StepKind::Kernel: return true;
      case fb::StepKind::ReadSize:
        return reads_one(step, DType::kInt64) && stage != 0 &&
               first_symbol(stage + 1) == first_symbol(stage) + 1;
      case fb::StepKind::HostCall:
        return step.target() < engine_.host_operators()->size() &&
               (stage == 0 ||
                are_defined(stage, outputs.size(), [&](uint32_t i) { return outputs[i]; }));
      case fb::StepKind::Jump: return step.target() <= plan_.steps()->size();
      case fb::StepKind::JumpUnless:
        return step.target() <= plan_.steps()->size() && reads_one(step, DType::kBool);
    }
    return false;
  }

  const fb::File& file_;
  const fb::Engine& engine_;
  const fb::Plan& plan_;
  size_t size_count_;
};

Status verify_method(const fb::Engine& engine, const fb::Method& method) {
  const auto plans = items(method.plans());
  if (plans.empty() || !all_below(plans, engine.plans()->size())) {
    return unsound("a method with no plan");
  }
  const fb::Plan& first = *engine.plans()->Get(plans[0]);
  for (const uint32_t index : plans) {
    const fb::Plan& plan = *engine.plans()->Get(index);
    if (plan.inputs()->size() != first.inputs()->size() ||
        plan.outputs()->size() != first.outputs()->size()) {
      return unsound("a method whose variants differ in their inputs or outputs");
    }
  }
  return {};
}

Status verify_engine(const fb::File& file, const fb::Engine& engine) {
  if (!are_sound(engine.attributes(), 0, file)) return unsound("an unsound attribute");
  for (const fb::State* state : *engine.states()) {
    if (state->section() >= file.sections()->size()) return unsound("a state with no contents");
    const uint64_t pattern = file.sections()->Get(state->section())->bytes();
    if (state->bytes() > INT64_MAX || pattern > state->bytes() ||
        (pattern == 0) != (state->bytes() == 0)) {
      return unsound("a state whose size and contents disagree");
    }
  }
  for (const fb::Method* method : *engine.methods()) INGOT_TRY(verify_method(engine, *method));
  for (const fb::Plan* plan : *engine.plans())
    INGOT_TRY(PlanVerifier(file, engine, *plan).verify());
  return {};
}

}  // namespace

bool is_well_typed(std::span<const ScalarInstr> program) {
  for (size_t index = 0; index < program.size(); ++index) {
    if (!is_well_typed(program[index], program.first(index))) return false;
  }
  return true;
}

Status verify_metadata(Bytes metadata) {
  constexpr int kMaxDepth = 16;
  if (metadata.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return unsound("too much metadata");
  // No table is shared, so there are fewer tables than bytes.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(metadata.data()), metadata.size(),
                                 kMaxDepth, metadata.size());
  if (!fb::VerifyFileBuffer(verifier)) return unsound("malformed metadata");

  const fb::File& file = *fb::GetFile(metadata.data());
  const size_t section_count = file.sections()->size();
  if (!is_aligned(items(file.sections()))) return unsound("malformed metadata");
  if (file.graph().has_value() && *file.graph() >= section_count) return unsound("a lost graph");
  for (const fb::Asset* asset : *file.assets()) {
    if (asset->section() >= section_count) return unsound("an asset with no contents");
  }
  if (file.engines()->size() == 0) return unsound("no engine");
  for (const fb::Engine* engine : *file.engines()) INGOT_TRY(verify_engine(file, *engine));
  return {};
}

}  // namespace ingot::format

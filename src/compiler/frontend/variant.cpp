#include "compiler/frontend/variant.h"

#include "compiler/frontend/eager_layout.h"
#include "compiler/frontend/guard_code.h"
#include "compiler/frontend/interpreter.h"
#include "compiler/frontend/json_text.h"

namespace ingot::frontend {
namespace {

using Kind = Argument::Kind;

std::string write_leaf(const std::string& name, const char* kind, const std::string& dtype = "") {
  return json_object({{"name", json_string(name)}, {"kind", json_string(kind)}, {"as", dtype}});
}

std::string write_constant_leaf(const std::string& name, const Argument& value) {
  return json_object({{"name", json_string(name)},
                      {"kind", json_string("constant")},
                      {"value", json_literal(value)}});
}

class VariantConverter {
 public:
  VariantConverter(const SourceProgram& source, WeightPool& weights, Requests& requests)
      : source_(source),
        weights_(weights),
        state_{source, requests, Symbols(source)},
        builder_(result_.graph),
        scope_(state_, builder_, source.graph) {}

  ConvertedVariant run() {
    for (size_t i = 0; i < source_.inputs.size(); ++i) {
      add_input(source_.inputs[i], source_.graph.inputs[i]);
    }
    add_guards();
    convert_graph(scope_);
    builder_.set_origin(nullptr);
    add_outputs();
    add_updates();

    const CallingConvention& convention = source_.convention;
    result_.signature = json_object({{"in_spec", convention.in_spec},
                                     {"out_spec", convention.out_spec},
                                     {"arg_names", convention.argument_names},
                                     {"namedtuple_fields", convention.namedtuple_fields},
                                     {"inputs", json_array(input_leaves_)},
                                     {"outputs", json_array(output_leaves_)}});
    result_.placements = std::move(state_.placements);
    return std::move(result_);
  }

 private:
  Size input_size(const SourceSize& recorded, const std::string& input) {
    const auto size = state_.symbols.find(recorded);
    if (!size)
      refuse("input '{}' has a size that Ingot cannot check: {:.200}", input, recorded.expression);
    return *size;
  }

  TensorType input_type(const Argument& name) {
    const TensorMeta& meta = source_.graph.meta(name.text);
    if (!meta.is_strided) refuse("input '{}' is sparse; Ingot takes dense tensors only", name.text);
    TensorType type = {meta.dtype.stored};
    for (const SourceSize& size : meta.sizes) type.shape.push_back(input_size(size, name.text));
    if (meta.dtype.is_complex) type.shape.emplace_back(2);
    if (type.shape.size() > kMaxRank) {
      refuse("input '{}' has {} axes; Ingot takes up to {}", name.text, type.shape.size(),
             kMaxRank);
    }
    return type;
  }

  Alias lasting_tensor(Value value, const Argument& name) {
    Alias alias(value, source_.graph.meta(name.text));
    alias.storage().outlives_call = true;
    return alias;
  }

  void add_input(const InputRole& role, const Argument& argument) {
    if (role.kind == InputRole::Kind::kForeign) {
      refuse("the program has an input of kind {}, which only PyTorch can supply", role.name);
    }
    if (role.kind == InputRole::Kind::kWeight) {
      add_weight(role.name, argument);
    } else if (argument.kind == Kind::kTensor) {
      add_tensor_input(argument);
    } else if (argument.kind == Kind::kSymInt) {
      // It travels as the shape of an empty tensor, so that it is known before anything runs.
      const Size size = input_size(source_.graph.sizes.at(argument.text), argument.text);
      builder_.input(argument.text, {DType::kInt64, {size, 0}});
      scope_.bind_fresh(argument, Operand::of_int(size));
      input_leaves_.push_back(write_leaf(argument.text, "size"));
    } else {
      input_leaves_.push_back(write_constant_leaf(role.name, argument));
    }
  }

  void add_tensor_input(const Argument& name) {
    const TensorMeta& meta = source_.graph.meta(name.text);
    const Value value = builder_.input(name.text, input_type(name));
    if (!meta.dtype.is_complex) {
      result_.graph.inputs.back().order = EagerLayout(meta, state_.symbols).order();
    }
    user_tensors_[name.text] = lasting_tensor(value, name);
    scope_.bind(name, {user_tensors_[name.text]});
    input_leaves_.push_back(write_leaf(name.text, "tensor", json_foreign_dtype(meta.dtype)));
  }

  void add_weight(const std::string& name, const Argument& argument) {
    const auto found = source_.weights.find(name);
    if (found == source_.weights.end()) {
      raise(INGOT_INVALID_ARGUMENT, "the program needs the weight {}, which was not given", name);
    }
    const ConstantPtr weight = weights_.share(name, found->second);
    const TensorType given = {weight->dtype, Shape(weight->shape.begin(), weight->shape.end())};
    if (const TensorType expected = input_type(argument); given != expected) {
      raise(INGOT_BAD_FILE, "weight {} is {}, but the program expects {}", name, to_string(given),
            to_string(expected));
    }
    if (!weight_tensors_.contains(weight)) {
      const std::string* state = weights_.state_name(weight);
      weight_tensors_[weight] = lasting_tensor(
          state != nullptr ? builder_.state(*state, weight) : builder_.constant(weight), argument);
    }
    weights_by_name_[name] = weight;
    scope_.bind(argument, {weight_tensors_[weight]});
  }

  void add_guards() {
    for (const SourceGuard& guard : source_.guards) {
      const auto size = state_.symbols.find({guard.at_least_zero});
      if (!size) refuse("the export assumes something that Ingot cannot check: {}", guard.message);
      builder_.require_at_least_zero(*size, guard.message);
    }
    for (const std::string& code : source_.guards_code) {
      if (const auto holds = parse_guard_code(code, source_, state_.symbols)) {
        builder_.require_at_least_zero(*holds - 1, "the export assumes that " + code);
      } else if (code.find(".stride()") != code.npos ||
                 code.find(".storage_offset()") != code.npos) {
        result_.warnings.push_back("Ingot does not check what the export assumes of memory: " +
                                   code);
      } else {
        refuse(
            "the export assumes something that Ingot cannot check: {}; compile the module from "
            "Python, or export it with those sizes fixed",
            code);
      }
    }
  }

  // An already functional graph gives the new contents of inputs and buffers as outputs.
  void add_outputs() {
    std::vector<std::pair<Alias*, Value>> writes;
    for (size_t i = 0; i < source_.outputs.size(); ++i) {
      const OutputRole& role = source_.outputs[i];
      const Argument& output = source_.graph.outputs[i];
      if (role.kind == OutputRole::Kind::kUser) {
        add_user_output(output);
      } else if (role.kind != OutputRole::Kind::kIgnored) {
        Alias& target = role.kind == OutputRole::Kind::kNewInput
                            ? user_tensors_.at(role.target)
                            : weight_tensors_.at(weights_by_name_.at(role.target));
        writes.emplace_back(&target, scope_.tensor(output).read(builder_));
      }
    }
    for (const auto& [target, value] : writes) {
      const TensorType& type = target->storage().contents.type();
      target->write(builder_, builder_.broadcast(builder_.cast(value, type.dtype), type.shape));
    }
  }

  void add_user_output(const Argument& output) {
    const std::string name = fmt::format("output_{}", result_.graph.outputs.size());
    if (!output.is_name()) {
      output_leaves_.push_back(write_constant_leaf("", output));
      return;
    }
    const Operand operand = scope_.resolve(output);
    result_.graph.outputs.push_back({name, to_value(builder_, operand)});
    output_leaves_.push_back(
        operand.is_tensor() ? write_leaf(name, "tensor", json_foreign_dtype(operand.meta->dtype))
                            : write_leaf(name, "scalar"));
  }

  void add_updates() {
    for (GraphInput& input : result_.graph.inputs) {
      const auto found = user_tensors_.find(input.name);
      if (found == user_tensors_.end()) continue;
      const Value contents = found->second.read(builder_);
      if (contents != input.value) input.updated = contents;
    }
    // By name, so that the outcome does not depend on addresses.
    for (const auto& [name, weight] : weights_by_name_) {
      Alias& tensor = weight_tensors_.at(weight);
      const Value contents = tensor.read(builder_);
      if (tensor.storage().version == 0) continue;
      if (weights_.mark_as_state(weight)) result_.found_new_state = true;
      result_.graph.state_updates[*weights_.state_name(weight)] = contents;
    }
  }

  const SourceProgram& source_;
  WeightPool& weights_;
  ConvertedVariant result_;
  VariantState state_;
  Builder builder_;
  Scope scope_;

  std::map<std::string, Alias> user_tensors_;
  std::map<ConstantPtr, Alias> weight_tensors_;
  std::map<std::string, ConstantPtr> weights_by_name_;
  std::vector<std::string> input_leaves_;
  std::vector<std::string> output_leaves_;
};

}  // namespace

ConvertedVariant convert_variant(const SourceProgram& source, WeightPool& weights,
                                 Requests& requests) try {
  return VariantConverter(source, weights, requests).run();
} catch (const std::out_of_range&) {
  raise(INGOT_BAD_FILE, "the program refers to a name or an argument that it does not hold");
}

}  // namespace ingot::frontend

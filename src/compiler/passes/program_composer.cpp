#include "compiler/passes/program_composer.h"

#include <algorithm>

#include "compiler/passes/literals.h"

namespace ingot {

ProgramComposer::ProgramComposer(const Node& map, const std::vector<Value>& inlined, Value host)
    : inlined_(&inlined), host_(host) {
  if (host) inputs_.push_back(host);
  std::vector<int> placed(map.program.instrs.size(), -1);
  run(map, static_cast<int>(placed.size()) - 1, placed);
}

bool ProgramComposer::fits() const {
  return program_.instrs.size() <= kMaxScalarInstrs && inputs_.size() <= kMaxScalarInputs;
}

Value ProgramComposer::add_map(Builder& builder, const TensorType& type) const {
  return builder.add(Node{Op::kMap, inputs_, {type}, {}, program_}).result();
}

int ProgramComposer::compute(Value value) {
  if (const Node* literal = literal_behind(value)) return append(literal->program.instrs.back());
  if (const auto found = computed_.find(value); found != computed_.end()) return found->second;

  const ScalarProgram& own = value.node->program;
  const bool is_inlined = std::find(inlined_->begin(), inlined_->end(), value) != inlined_->end();
  if (!is_inlined && (value != host_ || own.empty())) return read(value);
  std::vector<int> placed(own.instrs.size(), -1);
  const int result = run(*value.node, static_cast<int>(placed.size()) - 1, placed);
  return computed_[value] = result;
}

int ProgramComposer::read(Value value) {
  const size_t number = std::find(inputs_.begin(), inputs_.end(), value) - inputs_.begin();
  if (number == inputs_.size()) inputs_.push_back(value);
  return append({ScalarFn::kInput, value.dtype(), {static_cast<uint16_t>(number)}});
}

// Working back from the result leaves out what it does not need, and leaves it last.
int ProgramComposer::run(const Node& node, int index, std::vector<int>& placed) {
  if (placed[index] >= 0) return placed[index];
  ScalarInstr instr = node.program.instrs[index];
  if (instr.fn != ScalarFn::kInput) {
    for (int i = 0; i < info_of(instr.fn).arity; ++i) {
      instr.operands[i] = static_cast<uint16_t>(run(node, instr.operands[i], placed));
    }
    return placed[index] = append(instr);
  }
  const int number = instr.operands[0];
  if (node.op == Op::kMap) return placed[index] = compute(node.inputs[number]);
  return placed[index] = number == 0 ? append(instr)
                                     : compute(node.inputs[node.own_input_count() + number - 1]);
}

int ProgramComposer::append(const ScalarInstr& instr) {
  std::vector<ScalarInstr>& instrs = program_.instrs;
  const size_t index = std::find(instrs.begin(), instrs.end(), instr) - instrs.begin();
  if (index == instrs.size()) instrs.push_back(instr);
  return static_cast<int>(index);
}

}  // namespace ingot

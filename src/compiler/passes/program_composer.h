#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/ir/builder.h"

namespace ingot {

// Writes one scalar program that does the work of several maps. Literals become constants, and
// nothing is read or computed twice.
class ProgramComposer {
 public:
  // `inlined` are the maps to compute in place, rather than to read. `host`, if set, is the
  // operation whose epilogue the program is to be, taking in any that it has.
  ProgramComposer(const Node& map, const std::vector<Value>& inlined, Value host = {});

  const ScalarProgram& program() const { return program_; }
  const std::vector<Value>& inputs() const { return inputs_; }  // a host comes first
  bool fits() const;                                            // within the limits of kernels

  Value add_map(Builder& builder, const TensorType& type) const;

 private:
  int compute(Value value);
  int read(Value value);
  int run(const Node& node, int index, std::vector<int>& placed);
  int append(const ScalarInstr& instr);

  const std::vector<Value>* inlined_;
  Value host_;
  ScalarProgram program_;
  std::vector<Value> inputs_;
  std::unordered_map<Value, int> computed_;
};

}  // namespace ingot

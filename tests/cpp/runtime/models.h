// Small programs written straight in the IR, and ways to run them as a user would.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

// The internals must come before the public header, which uses some of the same names.
#include "compiler/api/build.h"
#include "compiler/ir/builder.h"
#include "ingot/ingot.hpp"

namespace ingot::test {

using LoadedFile = ModelPtr::element_type;
using Model = v1::Model;
using Session = v1::Session;
using Floats = std::vector<float>;

Size symbol(const std::string& name, int64_t min, int64_t max, int64_t hint);
TensorType floats(Shape shape);
ConstantPtr constant_of(const Floats& values, Ints shape);
Tensor tensor(const Floats& values, const Ints& shape);
Tensor counting(const Ints& shape);  // 0, 1, 2, ...

// `body` gives the outputs, which are named y0, y1, ...
Graph graph_of(const std::function<std::vector<Value>(Builder&)>& body);
Program program_of(Graph graph);  // with the one method "forward"

// Sums each row of x [1..64, 4] times {1, 2, 3, 4}, adds that to the row, and sums again.
Graph row_sums();
Floats expected_row_sums(const Tensor& x);
Value host_call(Builder& builder, const std::string& name, Value x, Shape shape, Sizes sizes = {});

std::string file_of(Program program, const CompileOptions& options = {});  // its bytes
Model compile(Program program, const LoadOptions& options = {});
Model compile(Graph graph, const LoadOptions& options = {});

// Succeeds if `action` throws an Error of that code, whose message holds each of `parts`.
::testing::AssertionResult fails(const std::function<void()>& action, ingot_code code,
                                 const std::vector<std::string>& parts = {});

// A new folder, removed with all that is in it.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  std::string write(const std::string& name, const std::string& contents) const;  // gives the path
  std::string read(const std::string& name) const;
  std::vector<std::string> list(const std::string& subfolder = "") const;

 private:
  std::string path_;
};

}  // namespace ingot::test

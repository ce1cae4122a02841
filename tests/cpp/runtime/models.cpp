#include "runtime/models.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>

namespace ingot::test {

Size symbol(const std::string& name, int64_t min, int64_t max, int64_t hint) {
  return Size(Symbol{name, {min, max}, hint});
}

TensorType floats(Shape shape) {
  return {DType::kFloat32, std::move(shape)};
}

ConstantPtr constant_of(const Floats& values, Ints shape) {
  return copy_constant(DType::kFloat32, std::move(shape), values.data());
}

Tensor tensor(const Floats& values, const Ints& shape) {
  return Tensor::from_vector(values, shape);
}

Tensor counting(const Ints& shape) {
  Tensor result(INGOT_FLOAT32, shape);
  std::iota(result.data<float>(), result.data<float>() + result.element_count(), 0.0F);
  return result;
}

Graph graph_of(const std::function<std::vector<Value>(Builder&)>& body) {
  Graph graph;
  Builder builder(graph);
  for (const Value& value : body(builder)) {
    graph.outputs.push_back({"y" + std::to_string(graph.outputs.size()), value});
  }
  return graph;
}

Program program_of(Graph graph) {
  return {{{"forward", {std::move(graph)}}}};
}

Graph row_sums() {
  return graph_of([](Builder& b) -> std::vector<Value> {
    b.set_origin(std::make_shared<Origin>(Origin{"sum", "head.pool", "model.py:7"}));
    const Value x = b.input("x", floats({symbol("batch", 1, 64, 8), 4}));
    const Value weighted = b.apply(ScalarFn::kMul, {x, b.constant(constant_of({1, 2, 3, 4}, {4}))});
    const Value shifted = b.apply(ScalarFn::kAdd, {x, b.reduce(weighted, Reduction::kSum, {1})});
    return {b.reduce(shifted, Reduction::kSum, {1})};
  });
}

Floats expected_row_sums(const Tensor& x) {
  const Floats values = x.to_vector<float>();
  Floats sums(values.size() / 4);
  for (size_t i = 0; i < values.size(); ++i) sums[i / 4] += values[i] * (1 + 4 * (i % 4 + 1));
  return sums;
}

Value host_call(Builder& builder, const std::string& name, Value x, Shape shape, Sizes sizes) {
  Attributes attributes;
  attributes.set(attr::kName, name).set(attr::kArguments, "{}").set(attr::kSizes, std::move(sizes));
  return builder.add(Op::kHostCall, {x}, floats(std::move(shape)), attributes);
}

std::string file_of(Program program, const CompileOptions& options) {
  const ModelPtr model = Build({std::move(program)}, options).load({.device = "none"});
  return {reinterpret_cast<const char*>(model->bytes().data()), model->bytes().size()};
}

Model compile(Program program, const LoadOptions& options) {
  const Folder folder;
  Build({std::move(program)}, {}).write(folder / "model.ingot");
  return Model(folder / "model.ingot", options);
}

Model compile(Graph graph, const LoadOptions& options) {
  return compile(program_of(std::move(graph)), options);
}

::testing::AssertionResult fails(const std::function<void()>& action, ingot_code code,
                                 const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const Error& error) {
    bool matches = error.code() == code;
    for (const std::string& part : parts) {
      matches = matches && std::string(error.what()).find(part) != std::string::npos;
    }
    if (matches) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "code " << error.code() << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "it succeeded";
}

Folder::Folder() : path_(::testing::TempDir() + "ingot test XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Folder::write(const std::string& name, const std::string& contents) const {
  std::ofstream(*this / name, std::ios::binary) << contents;
  return *this / name;
}

std::string Folder::read(const std::string& name) const {
  std::ifstream file(*this / name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<std::string> Folder::list(const std::string& subfolder) const {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(*this / subfolder, ignored)) {
    names.push_back(entry.path().filename());
  }
  return names;
}

}  // namespace ingot::test

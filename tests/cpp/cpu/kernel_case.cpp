#include "cpu/kernel_case.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <memory>

#include "compiler/error.h"
#include "compiler/plan/file_writer.h"
#include "support/target.h"

namespace ingot::cpu::testing {
namespace {

int64_t element_capacity(const Tensor& tensor) {
  return static_cast<int64_t>(tensor.bytes.size()) / size_of(tensor.dtype);
}

// The plan takes each tensor's whole memory as an input, so the session copies nothing.
TensorRef add_port(Plan& plan, const Tensor& tensor, bool is_written) {
  const int index = static_cast<int>(plan.inputs.size());
  const auto buffer =
      std::make_shared<Buffer>(Buffer{.storage = Storage::kInput,
                                      .bytes = static_cast<int64_t>(tensor.bytes.size()),
                                      .index = index});
  plan.inputs.push_back({"t" + std::to_string(index),
                         {buffer, tensor.dtype, 0, {element_capacity(tensor)}, {1}},
                         is_written});
  return {buffer, tensor.dtype, tensor.offset, Shape(tensor.shape.begin(), tensor.shape.end()),
          Sizes(tensor.strides.begin(), tensor.strides.end())};
}

std::vector<std::byte> compile(const KernelCase& test) {
  Plan plan{.method = "forward"};
  Operation operation{test.op, test.attributes, test.program};
  for (const Tensor& input : test.inputs) operation.inputs.push_back(add_port(plan, input, false));
  for (const Tensor& output : test.outputs)
    operation.outputs.push_back(add_port(plan, output, true));

  const CompileOptions options;
  const std::unique_ptr<Backend> backend = make_backend(options, "");
  plan.steps = backend->select({&operation, 1})[0];
  CompiledEngine engine = backend->new_engine();
  engine.plans = {plan};
  FileWriter file;
  file.add_engine(engine);
  ModelPtr model;
  raise_if_failed(Model::create({}, model));
  file.copy_into(*model);

  return {model->bytes().begin(), model->bytes().end()};
}

target::Port port_of(const Tensor& tensor) {
  const ingot_tensor whole = {const_cast<uint8_t*>(tensor.bytes.data()),
                              {INGOT_CPU, 0},
                              static_cast<int32_t>(tensor.dtype),
                              1,
                              {element_capacity(tensor)},
                              {1}};
  return {whole, tensor.bytes.size()};
}

void run(const std::vector<std::byte>& file, int threads, const std::vector<Tensor>& inputs,
         std::vector<Tensor>& outputs) {
  target::Call call = {file, threads};
  for (const Tensor& input : inputs) call.inputs.push_back(port_of(input));
  for (const Tensor& output : outputs) call.inputs.push_back(port_of(output));
  target::run(call);
}

void for_each_isa(const std::function<void()>& body) {
  const Isa best = target::best_isa();
  for (const Isa isa : {Isa::kPortable, Isa::kAvx2, Isa::kAvx512}) {
    if (isa > best) break;
    SCOPED_TRACE(name_of(isa));
    setenv("INGOT_CPU_ISA", name_of(isa), 1);
    EXPECT_NO_THROW(body());
  }
  setenv("INGOT_CPU_ISA", name_of(best), 1);
}

bool matches(Number actual, Number wanted, Tolerance tolerance) {
  if (std::isnan(wanted)) return std::isnan(actual);
  if (std::isinf(wanted)) return actual == wanted;
  return std::fabs(actual - wanted) <= tolerance.absolute + tolerance.relative * std::fabs(wanted);
}

void compare(const Tensor& actual, const Tensor& wanted, Tolerance tolerance) {
  if (actual.bytes == wanted.bytes) return;
  EXPECT_TRUE(actual.guards_are_intact());
  if (!is_float(wanted.dtype)) tolerance = {};
  bool has_failed = false;
  for_each_index(wanted.shape, [&](const Ints& index) {
    if (has_failed || matches(actual.get(index), wanted.get(index), tolerance)) return;
    has_failed = true;
    ADD_FAILURE() << name_of(wanted.dtype) << ::testing::PrintToString(wanted.shape) << " at "
                  << ::testing::PrintToString(index) << ": "
                  << ::testing::PrintToString(static_cast<double>(actual.get(index)))
                  << " should be "
                  << ::testing::PrintToString(static_cast<double>(wanted.get(index)));
  });
}

}  // namespace

Tolerance rounding_of(DType dtype, double steps) {
  const double computed = steps * (dtype == DType::kFloat64 ? 0x1p-52 : 0x1p-23);
  const double stored = dtype == DType::kFloat16 ? 0x1p-10 : dtype == DType::kBFloat16 ? 0x1p-7 : 0;
  return {computed, computed + stored};
}

void KernelCase::expect(const Reference& reference, Tolerance tolerance) const {
  std::vector<Tensor> wanted = outputs;
  for (int k = 0; k < wanted.size(); ++k) {
    wanted[k].fill([&](const Ints& index) { return reference(k, index); });
  }
  const std::vector<std::byte> file = compile(*this);
  for_each_isa([&] {
    std::vector<Tensor> alone = outputs;
    std::vector<Tensor> shared = outputs;
    run(file, 1, inputs, alone);
    run(file, 3, inputs, shared);
    for (size_t k = 0; k < outputs.size(); ++k) {
      compare(alone[k], wanted[k], tolerance);
      EXPECT_TRUE(alone[k].bytes == shared[k].bytes) << "the thread count changed the result";
    }
  });
}

void KernelCase::expect_failure(ingot_code code, const std::string& text,
                                bool changes_nothing) const {
  std::vector<Tensor> results = outputs;
  try {
    run(compile(*this), 3, inputs, results);
    ADD_FAILURE() << "the run succeeded";
  } catch (const CompileError& error) {
    EXPECT_EQ(error.code(), code);
    EXPECT_THAT(error.what(), ::testing::HasSubstr(text));
  }
  EXPECT_TRUE(results[0].guards_are_intact());
  EXPECT_TRUE(!changes_nothing || results[0].bytes == outputs[0].bytes);
}

}  // namespace ingot::cpu::testing

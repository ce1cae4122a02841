#include "instance.h"

#include <chrono>
#include <numeric>
#include <utility>

#include "errors.h"

namespace ingot::triton {
namespace {

constexpr const char* kTypeNames[] = {"BOOL",  "UINT8", "INT8", "INT16", "INT32",
                                      "INT64", "FP16",  "BF16", "FP32",  "FP64"};
// CUDA's handle for a stream of the calling thread's own. Triton gives each instance a thread.
constexpr uintptr_t kStreamPerThread = 2;

uint64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

[[noreturn]] void reject(const char* role, const char* name, const std::string& problem) {
  throw Error(INGOT_BAD_INPUT, std::string(role) + " '" + name + "': " + problem);
}

// Row-major, with no memory yet.
ingot_tensor layout_of(int32_t dtype, const Tensor::Shape& shape) {
  ingot_tensor layout = Tensor::view<uint8_t>(nullptr, shape).raw();
  layout.dtype = dtype;
  return layout;
}

Tensor::Shape shape_of(Input* input, const ingot_tensor_info& info) {
  DataType type = {};
  const int64_t* shape = nullptr;
  uint32_t rank = 0;
  raise_if(TRITONBACKEND_InputProperties(input, nullptr, &type, &shape, &rank, nullptr, nullptr));
  if (type != TRITONSERVER_StringToDataType(kTypeNames[info.dtype])) {
    reject("input", info.name,
           std::string("expected ") + kTypeNames[info.dtype] + ", got " +
               TRITONSERVER_DataTypeString(type));
  }
  if (info.rank == 0 && rank == 1 && shape[0] == 1) return {};  // Triton has no scalars
  return {shape, shape + rank};
}

}  // namespace

Instance::Instance(ServedInstance* served, const Settings& settings, const Model& model)
    : served_(served),
      max_batch_size_(settings.max_batch_size),
      session_(model, /*deferred_checks=*/false, settings.memory_limit),
      method_index_(settings.method.empty() ? 0 : model.find_method(settings.method)),
      method_(model.method(method_index_)),
      stream_(model.device().kind == INGOT_CUDA ? reinterpret_cast<void*>(kStreamPerThread)
                                                : nullptr),
      input_buffers_(method_.inputs.size()),
      output_buffers_(method_.outputs.size()),
      inputs_(method_.inputs.size()) {
  if (ingot_model_test_count(model.raw()) > 0) {
    const ingot_self_check result = model.self_check();
    if (result.passed == 0) throw Error(INGOT_BAD_FILE, result.failure);
  }
  warm_up();
}

// Every batch size that is likely, at the other axes' typical sizes.
void Instance::warm_up() {
  constexpr int64_t kEverySizeUpTo = 16;
  std::vector<Session::Tensors> calls;
  const int64_t largest = std::max<int64_t>(max_batch_size_, 1);
  for (int64_t rows = largest; rows > 0; rows = std::min(rows - 1, kEverySizeUpTo)) {
    Session::Tensors& call = calls.emplace_back();
    for (const ingot_tensor_info& info : method_.inputs) {
      Tensor::Shape shape(info.opt_shape, info.opt_shape + info.rank);
      if (max_batch_size_ > 0 && info.rank > 0) shape[0] = rows;
      call.emplace_back(layout_of(info.dtype, shape));
    }
  }
  try {
    session_.warmup(method_index_, calls);
  } catch (const Error& error) {
    // Zeros may not suit the model, but a batch that has no room will have none later either.
    if (error.code() != INGOT_BAD_INPUT && error.code() != INGOT_INDEX_OUT_OF_RANGE) throw;
  }
}

void Instance::execute(std::span<Request*> requests) noexcept {
  started_ = now();
  ServerError* error = attempt([&] { run(requests); });
  if (error != nullptr && requests.size() > 1) {
    // One client's bad token must not fail the others that were batched with it.
    discard(error);
    for (Request*& request : requests) execute({&request, 1});
    return;
  }
  if (error != nullptr) return finish(requests[0], error, 0, 0);
  const int64_t total = std::accumulate(rows_.begin(), rows_.end(), int64_t{0});
  discard(TRITONBACKEND_ModelInstanceReportBatchStatistics(
      served_, total, started_, compute_started_, compute_ended_, now()));
  int64_t first_row = 0;
  for (size_t index = 0; index < requests.size(); first_row += rows_[index++]) {
    finish(requests[index], nullptr, first_row, rows_[index]);
  }
}

void Instance::run(std::span<Request*> requests) {
  if (requests.size() > 1 && max_batch_size_ == 0) throw Error(INGOT_INTERNAL, "not one request");
  rows_.assign(requests.size(), 1);
  for (size_t index = 0; index < inputs_.size(); ++index) gather(index, requests);
  compute_started_ = now();
  compute();
  compute_ended_ = now();
  const int64_t total = std::accumulate(rows_.begin(), rows_.end(), int64_t{0});
  for (size_t index = 0; index < outputs_.size() && max_batch_size_ > 0; ++index) {
    const ingot_tensor& output = outputs_[index].raw();
    if (output.rank > 0 && output.shape[0] == total) continue;
    reject("output", method_.outputs[index].name,
           "its first axis is not the batch, so set max_batch_size to 0");
  }
}

Tensor Instance::view_of(Buffer& buffer, ingot_dtype dtype, const Tensor::Shape& shape) {
  ingot_tensor layout = layout_of(dtype, shape);
  const size_t bytes = Tensor(layout).byte_count();
  if (buffer.memory == nullptr || bytes > buffer.capacity) {
    const size_t capacity = std::max(bytes, buffer.capacity + buffer.capacity / 2);
    buffer = {};
    check(ingot_device_allocate(session_.raw(), capacity, &layout.data));
    buffer = {{layout.data,
               [session = session_.raw()](void* memory) { ingot_device_release(session, memory); }},
              capacity};
  }
  layout.data = buffer.memory.get();
  layout.device = session_.model().device();
  return Tensor(layout);
}

void Instance::gather(size_t index, std::span<Request*> requests) {
  const ingot_tensor_info& info = method_.inputs[index];
  std::vector<std::pair<Input*, size_t>> parts;  // with their lengths
  Tensor::Shape whole;
  for (Request* request : requests) {
    Input* input = nullptr;
    raise_if(TRITONBACKEND_RequestInput(request, info.name, &input));
    const Tensor::Shape shape = shape_of(input, info);
    if (max_batch_size_ > 0) {
      const bool agrees = !shape.empty() && (index == 0 || shape[0] == rows_[parts.size()]);
      if (!agrees) reject("input", info.name, "expected the batch as its first axis");
      rows_[parts.size()] = shape[0];
    }
    if (parts.empty()) {
      whole = shape;
    } else if (std::equal(shape.begin() + 1, shape.end(), whole.begin() + 1, whole.end())) {
      whole[0] += shape[0];
    } else {
      reject("input", info.name, "its shape differs between the requests of a batch");
    }
    parts.emplace_back(input, Tensor(layout_of(info.dtype, shape)).byte_count());
  }
  inputs_[index] = view_of(input_buffers_[index], static_cast<ingot_dtype>(info.dtype), whole);
  auto* next = static_cast<std::byte*>(inputs_[index].raw().data);
  for (const auto& [input, bytes] : parts) copy_in(input, bytes, std::exchange(next, next + bytes));
}

void Instance::require_gpu() const {
  if (session_.model().device().kind == INGOT_CUDA) return;
  throw Error(INGOT_BAD_INPUT,
              "the request has a tensor in GPU memory, and the model is on the CPU");
}

void Instance::copy_in(Input* input, size_t expected_bytes, std::byte* to) {
  const char* name = nullptr;
  uint64_t total = 0;
  uint32_t buffer_count = 0;
  raise_if(TRITONBACKEND_InputProperties(input, &name, nullptr, nullptr, nullptr, &total,
                                         &buffer_count));
  if (total != expected_bytes) reject("input", name, "its shape and its length disagree");
  for (uint32_t index = 0; index < buffer_count; ++index) {
    const void* data = nullptr;
    uint64_t bytes = 0;
    MemoryType memory = MemoryType::kCpu;
    int64_t device = 0;
    raise_if(TRITONBACKEND_InputBuffer(input, index, &data, &bytes, &memory, &device));
    std::vector<std::byte> host(memory == MemoryType::kGpu ? bytes : 0);
    if (!host.empty()) {
      require_gpu();
      check(ingot_device_download(session_.raw(), data, host.data(), bytes));
      data = host.data();
    }
    check(ingot_device_upload(session_.raw(), data, std::exchange(to, to + bytes), bytes));
  }
}

void Instance::compute() {
  outputs_.clear();
  const std::vector<Tensor::Shape> shapes = session_.output_shapes(method_index_, inputs_);
  for (size_t index = 0; index < shapes.size(); ++index) {
    if (std::count(shapes[index].begin(), shapes[index].end(), -1) > 0) break;
    const auto dtype = static_cast<ingot_dtype>(method_.outputs[index].dtype);
    outputs_.push_back(view_of(output_buffers_[index], dtype, shapes[index]));
  }
  if (outputs_.size() == shapes.size()) {
    session_.run_into(method_index_, inputs_, outputs_, stream_);
  } else {
    outputs_ = session_.run(method_index_, inputs_, stream_);  // a shape depends on the data
  }
  session_.synchronize();
}

void Instance::add_output(size_t index, Response* response, int64_t first_row, int64_t rows) {
  const Tensor& whole = outputs_[index];
  Tensor::Shape shape = whole.shape();
  const auto* from = static_cast<const std::byte*>(whole.raw().data);
  size_t bytes = whole.byte_count();
  if (max_batch_size_ > 0 && shape[0] > 0) {
    const size_t row_bytes = bytes / std::exchange(shape[0], rows);
    from += first_row * row_bytes;
    bytes = rows * row_bytes;
  }
  if (shape.empty()) shape = {1};
  Output* output = nullptr;
  raise_if(TRITONBACKEND_ResponseOutput(response, &output, method_.outputs[index].name,
                                        TRITONSERVER_StringToDataType(kTypeNames[whole.dtype()]),
                                        shape.data(), shape.size()));
  void* to = nullptr;
  MemoryType memory = MemoryType::kCpu;
  int64_t device = 0;
  raise_if(TRITONBACKEND_OutputBuffer(output, &to, bytes, &memory, &device));
  if (memory != MemoryType::kGpu)
    return check(ingot_device_download(session_.raw(), from, to, bytes));
  require_gpu();
  std::vector<std::byte> host(bytes);
  check(ingot_device_download(session_.raw(), from, host.data(), bytes));
  check(ingot_device_upload(session_.raw(), host.data(), to, bytes));
}

void Instance::add_outputs(Request* request, Response* response, int64_t first_row, int64_t rows) {
  uint32_t count = 0;
  raise_if(TRITONBACKEND_RequestOutputCount(request, &count));
  for (uint32_t wanted = 0; wanted < count; ++wanted) {
    const char* name = nullptr;
    raise_if(TRITONBACKEND_RequestOutputName(request, wanted, &name));
    const auto info =
        std::find_if(method_.outputs.begin(), method_.outputs.end(),
                     [&](const auto& other) { return std::string_view(other.name) == name; });
    if (info == method_.outputs.end()) reject("output", name, "the model has none of that name");
    add_output(info - method_.outputs.begin(), response, first_row, rows);
  }
}

void Instance::finish(Request* request, ServerError* error, int64_t first_row,
                      int64_t rows) noexcept {
  Response* response = nullptr;
  discard(TRITONBACKEND_ResponseNew(&response, request));
  if (response != nullptr && error == nullptr) {
    error = attempt([&] { add_outputs(request, response, first_row, rows); });
  }
  discard(TRITONBACKEND_ModelInstanceReportStatistics(
      served_, request, response != nullptr && error == nullptr, started_, compute_started_,
      compute_ended_, now()));
  if (response != nullptr) discard(TRITONBACKEND_ResponseSend(response, kFinalResponse, error));
  discard(error);
  discard(TRITONBACKEND_RequestRelease(request, kReleaseAll));
}

}  // namespace ingot::triton

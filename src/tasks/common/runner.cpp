#include "tasks/common/runner.h"

#include "tasks/common/error.h"

namespace ingot::tasks {
namespace {

constexpr const char* kSettingsAsset = "runner";

void check_task(const Json& settings, std::initializer_list<std::string_view> tasks) {
  if (settings.is_null()) {
    stop(INGOT_INVALID_ARGUMENT,
         "this model is not for '{}': it takes tensors, through `ingot run`; `ingot export` makes "
         "the other kind",
         *tasks.begin());
  }
  const std::string_view task = settings["task"].text();
  if (std::find(tasks.begin(), tasks.end(), task) == tasks.end()) {
    stop(INGOT_INVALID_ARGUMENT, "this model is for '{}', not '{}'", task, *tasks.begin());
  }
}

}  // namespace

Json read_settings(const ingot_model* model) {
  size_t bytes = 0;
  if (ingot_model_asset(required(model, "model"), kSettingsAsset, &bytes) == nullptr) return {};
  return Json::parse(read_asset(model, kSettingsAsset), "the model's settings");
}

std::string_view read_asset(const ingot_model* model, const char* name) {
  size_t bytes = 0;
  const void* data = ingot_model_asset(model, name, &bytes);
  if (data == nullptr) stop(INGOT_BAD_FILE, "the model has no asset '{}'", name);
  return {static_cast<const char*>(data), bytes};
}

std::byte* Buffer::checked(size_t offset, size_t bytes) const {
  if (offset > tensor_.byte_count() || bytes > tensor_.byte_count() - offset) {
    stop(INGOT_BAD_FILE, "the model's settings do not fit its methods");
  }
  return static_cast<std::byte*>(memory_.get()) + offset;
}

void Buffer::upload(const void* host, size_t offset, size_t bytes) const {
  check(ingot_device_upload(session_, host, checked(offset, bytes), bytes));
}

void Buffer::download(void* host, size_t offset, size_t bytes) const {
  check(ingot_device_download(session_, checked(offset, bytes), host, bytes));
}

Runner::Runner(ingot_model* model, std::initializer_list<std::string_view> tasks)
    : model_(required(model, "model")),
      device_(ingot_model_device(model)),
      settings_(read_settings(model)) {
  check_task(settings_, tasks);
  const ingot_session_options options = {.struct_size = sizeof options, .deferred_checks = 1};
  ingot_session* session = nullptr;
  check(ingot_session_create(model, &options, &session));
  session_.reset(session, ingot_session_release);
}

bool Runner::has_method(const char* name) const {
  size_t index = 0;
  return ingot_model_find_method(model_, name, &index) == nullptr;
}

size_t Runner::method(const char* name) const {
  size_t index = 0;
  check(ingot_model_find_method(model_, name, &index));
  return index;
}

ingot_tensor_info Runner::input_info(size_t method, size_t index) const {
  ingot_tensor_info info;
  check(ingot_model_input_info(model_, method, index, &info));
  return info;
}

ingot_tensor_info Runner::output_info(size_t method, size_t index) const {
  ingot_tensor_info info;
  check(ingot_model_output_info(model_, method, index, &info));
  return info;
}

const std::vector<Tensor>& Runner::call(size_t method, std::span<const Tensor> inputs,
                                        std::span<const Tensor> outputs) {
  ingot_method_info info;
  check(ingot_model_method_info(model_, method, &info));
  inputs_.clear();
  for (const Tensor& input : inputs) inputs_.push_back(on_device(input, inputs_.size()));
  outputs_.clear();
  for (const Tensor& output : outputs) outputs_.push_back(output.raw());
  outputs_.resize(std::max(info.output_count, outputs.size()));

  check(ingot_session_run(session_.get(), method, inputs_.data(), inputs_.size(), outputs_.data(),
                          outputs_.size(), nullptr));
  results_.clear();
  for (const ingot_tensor& output : outputs_) results_.emplace_back(output);
  return results_;
}

ingot_tensor Runner::on_device(const Tensor& input, size_t index) {
  if (input.device().kind == device_.kind) return input.raw();
  if (staged_.size() <= index) staged_.resize(index + 1);
  Buffer& staged = staged_[index];
  const size_t bytes = input.byte_count();
  if (staged.memory_ == nullptr || staged.tensor_.byte_count() < bytes) {
    staged = allocate(INGOT_UINT8, {static_cast<int64_t>(bytes)});
  }
  staged.upload(input.raw().data, 0, bytes);
  ingot_tensor moved = input.raw();
  moved.data = staged.memory_.get();
  moved.device = device_;
  return moved;
}

Tensor Runner::on_host(const Tensor& result) {
  if (result.device().kind == INGOT_CPU) return result;
  downloaded_.resize(result.byte_count());
  check(ingot_device_download(session_.get(), result.raw().data, downloaded_.data(),
                              downloaded_.size()));
  ingot_tensor moved = result.raw();
  moved.data = downloaded_.data();
  moved.device = {INGOT_CPU, 0};
  return Tensor(moved);
}

Buffer Runner::allocate(ingot_dtype dtype, const Tensor::Shape& shape) {
  const Tensor zeros(dtype, shape);
  ingot_tensor raw = zeros.raw();
  raw.device = device_;
  check(ingot_device_allocate(session_.get(), zeros.byte_count(), &raw.data));

  Buffer buffer;
  buffer.tensor_ = Tensor(raw);
  buffer.session_ = session_.get();
  buffer.memory_.reset(
      raw.data, [session = session_](void* data) { ingot_device_release(session.get(), data); });
  buffer.upload(zeros.raw().data, 0, zeros.byte_count());
  return buffer;
}

void Runner::reset() {
  check(ingot_session_reset(session_.get()));
}

void Runner::synchronize() {
  check(ingot_device_synchronize(session_.get()));
}

}  // namespace ingot::tasks

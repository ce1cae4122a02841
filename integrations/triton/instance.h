// A session that serves Triton's requests, joined along their first axis.
#pragma once

#include <span>
#include <vector>

#include "deployment.h"

namespace ingot::triton {

class Instance {
 public:
  Instance(ServedInstance* served, const Settings& settings, const Model& model);

  // Answers and releases every request.
  void execute(std::span<Request*> requests) noexcept;

 private:
  // Memory on the model's device, which only ever grows.
  struct Buffer {
    std::shared_ptr<void> memory;
    size_t capacity = 0;
  };

  void warm_up();
  void run(std::span<Request*> requests);
  void gather(size_t index, std::span<Request*> requests);
  void copy_in(Input* input, size_t expected_bytes, std::byte* to);
  void compute();
  void add_outputs(Request* request, Response* response, int64_t first_row, int64_t rows);
  void add_output(size_t index, Response* response, int64_t first_row, int64_t rows);
  void finish(Request* request, ServerError* error, int64_t first_row, int64_t rows) noexcept;
  Tensor view_of(Buffer& buffer, ingot_dtype dtype, const Tensor::Shape& shape);
  void require_gpu() const;

  ServedInstance* served_;
  int64_t max_batch_size_;
  Session session_;
  size_t method_index_;
  MethodInfo method_;
  void* stream_;
  std::vector<Buffer> input_buffers_;
  std::vector<Buffer> output_buffers_;

  // Of the batch in hand.
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<int64_t> rows_;  // by request
  uint64_t started_ = 0;
  uint64_t compute_started_ = 0;
  uint64_t compute_ended_ = 0;
};

}  // namespace ingot::triton

// A compiled model as an object of TorchScript, which names it torch.classes.ingot.Engine.
#pragma once

#include <ATen/core/ivalue.h>

#include <mutex>
#include <vector>

#include "ingot/ingot.hpp"

namespace ingot::libtorch {

class Engine : public torch::CustomClassHolder {
 public:
  explicit Engine(const at::Tensor& file);  // the bytes of an .ingot file

  // Any number of threads may call. Those of a model with state take turns at one session.
  std::vector<at::Tensor> run(const std::string& method, const std::vector<at::Tensor>& inputs);
  void reset();
  const at::Tensor& file() const { return file_; }

 private:
  class Lease;

  at::Tensor file_;
  ingot_device device_ = {};
  Model model_;
  std::mutex state_mutex_;
  std::mutex pool_mutex_;
  std::vector<Session> idle_;
};

}  // namespace ingot::libtorch

// Runs the kernel tests' calls on another processor: see tests/cpp/support/target.h.
#include <list>

#include "support/target.h"

namespace ingot::target {
namespace {

void receive_ports(const Channel& test, std::list<std::string>& memory, std::vector<Port>& ports) {
  ports.resize(test.get<size_t>());
  for (Port& port : ports) {
    port.tensor = test.get<ingot_tensor>();
    std::string& bytes = memory.emplace_back(test.get_bytes());
    port.tensor.data = bytes.data();
    port.bytes = bytes.size();
  }
}

void serve_call(const Channel& test) {
  const std::string file = test.get_bytes();
  Call call = {std::as_bytes(std::span(file))};
  call.threads = test.get<int32_t>();
  call.wants_labels = test.get<bool>();
  std::list<std::string> memory;
  receive_ports(test, memory, call.inputs);
  receive_ports(test, memory, call.outputs);

  const ingot_status status = run_here(call);
  for (const std::string& bytes : memory) test.put_bytes(bytes.data(), bytes.size());
  test.put<int32_t>(status != nullptr ? status->code : 0);
  const std::string text = status != nullptr ? status->message : call.labels;
  test.put_bytes(text.data(), text.size());
}

}  // namespace
}  // namespace ingot::target

int main() {
  using ingot::target::Request;
  const ingot::target::Channel test = {stdin, stdout};
  for (int request = 0; (request = std::getchar()) != EOF; std::fflush(stdout)) {
    setenv("INGOT_CPU_ISA", test.get_bytes().c_str(), 1);
    if (static_cast<Request>(request) == Request::kRun) {
      ingot::target::serve_call(test);
      continue;
    }
    auto isa = ingot::cpu::Isa::kPortable;
    if (!ingot::cpu::choose_isa(isa).ok()) return 1;
    test.put(isa);
  }
  return 0;
}

#include "support/target.h"

#include <sys/socket.h>
#include <unistd.h>

#include <optional>

#include "compiler/error.h"

namespace ingot::target {
namespace {

std::optional<Channel> start_agent() {
  const char* command = std::getenv("INGOT_TEST_TARGET");
  if (command == nullptr) return std::nullopt;
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) refuse("no socket pair");
  if (fork() == 0) {
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    execl("/bin/sh", "sh", "-c", command, nullptr);
    _exit(1);
  }
  close(ends[1]);
  return Channel{fdopen(ends[0], "r"), fdopen(ends[0], "w")};
}

// Null if there is no agent.
const Channel* ask_agent(Request request) {
  static const std::optional<Channel> kAgent = start_agent();
  if (!kAgent) return nullptr;
  const char* variable = std::getenv("INGOT_CPU_ISA");
  const std::string_view cap = variable != nullptr ? variable : "";
  kAgent->put(request);
  kAgent->put_bytes(cap.data(), cap.size());
  return &*kAgent;
}

void send(const Channel& agent, const Call& call) {
  agent.put_bytes(call.file.data(), call.file.size());
  agent.put(call.threads);
  agent.put(call.wants_labels);
  for (const std::vector<Port>* ports : {&call.inputs, &call.outputs}) {
    agent.put(ports->size());
    for (const Port& port : *ports) {
      agent.put(port.tensor);
      agent.put_bytes(port.tensor.data, port.bytes);
    }
  }
  std::fflush(agent.out);
}

}  // namespace

cpu::Isa best_isa() {
  if (const Channel* agent = ask_agent(Request::kBestIsa)) {
    std::fflush(agent->out);
    return agent->get<cpu::Isa>();
  }
  cpu::Isa isa = cpu::Isa::kPortable;
  raise_if_failed(cpu::choose_isa(isa));
  return isa;
}

void run(Call& call) {
  const Channel* agent = ask_agent(Request::kRun);
  if (agent == nullptr) return raise_if_failed(Status(run_here(call)));
  send(*agent, call);
  for (const std::vector<Port>* ports : {&call.inputs, &call.outputs}) {
    for (const Port& port : *ports) agent->read(port.tensor.data, agent->get<size_t>());
  }
  const auto code = agent->get<int32_t>();
  call.labels = agent->get_bytes();  // or the error's message
  if (code != 0) raise(static_cast<ingot_code>(code), "{}", call.labels);
}

}  // namespace ingot::target

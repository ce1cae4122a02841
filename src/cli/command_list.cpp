#include "cli/command.h"

namespace ingot::cli {

std::unique_ptr<Command> make_compile();
std::unique_ptr<Command> make_run();
std::unique_ptr<Command> make_bench();
std::unique_ptr<Command> make_profile();
std::unique_ptr<Command> make_inspect();
std::unique_ptr<Command> make_add_test();
std::unique_ptr<Command> make_check();
std::unique_ptr<Command> make_triton_repo();
std::unique_ptr<Command> make_generate();
std::unique_ptr<Command> make_transcribe();
std::unique_ptr<Command> make_vad();
std::unique_ptr<Command> make_diarize();
std::unique_ptr<Command> make_bundle();
std::unique_ptr<Command> make_kernels();
std::unique_ptr<Command> make_doctor();

const std::vector<CommandEntry>& command_list() {
  static const std::vector<CommandEntry> kCommands = {
      {"run", "Run a file on tensors or images", make_run},
      {"bench", "Measure latency, throughput and memory", make_bench},
      {"profile", "Time each step", make_profile},
      {"inspect", "Say what a file holds", make_inspect},
      {"check", "Say whether a file is fit to roll out on this host", make_check},
      {"generate", "Continue a prompt, or chat, with a language model", make_generate},
      {"transcribe", "Turn speech into text or subtitles", make_transcribe},
      {"vad", "Find the speech in a recording", make_vad},
      {"diarize", "Say who speaks when", make_diarize},
#ifdef INGOT_WITH_COMPILER  // ingot-run has only those above
      {"compile", "Compile a model into an .ingot file", make_compile},
      {"verify", "Compare a file with eager PyTorch, layer by layer", nullptr},
      {"export", "Turn a Hugging Face model into a file for the runners", nullptr},
      {"add-test", "Store a call and its right answer in a file", make_add_test},
      {"triton-repo", "Add a file to a repository of Triton Inference Server", make_triton_repo},
      {"bundle", "Gather what a file needs to run, with a Dockerfile", make_bundle},
      {"kernels", "List the CPU kernels that files use", make_kernels},
      {"doctor", "Check this host, and say how to fix each problem", make_doctor},
#endif
  };
  return kCommands;
}

}  // namespace ingot::cli

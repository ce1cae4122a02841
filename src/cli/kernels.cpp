// The command kernels: what a selective build must link.
#include "cli/commands.h"
#include "cli/engine_needs.h"

namespace ingot::cli {
namespace {

class KernelsCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {{"models", &paths_, ".ingot files", "FILE", /*is_required=*/true}};
  }

  int run(const Strings& /*words*/) override {
    std::set<std::string> kernels;
    for (const std::string& path : paths_) kernels.merge(read_needs(path, "cpu").kernels);
    for (const std::string& kernel : kernels) fmt::print("{}\n", kernel);
    return 0;
  }

 private:
  Strings paths_;
};

}  // namespace

std::unique_ptr<Command> make_kernels() {
  return std::make_unique<KernelsCommand>();
}

}  // namespace ingot::cli

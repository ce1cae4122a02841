// The command triton-repo: adds a file to a model repository of Triton Inference Server.
#include <unistd.h>

#include <charconv>
#include <filesystem>

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/triton_config.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kBackend = "libtriton_ingot.so";

// Beside the other libraries: in a build or an installation, or in the Python package.
fs::path find_backend() {
  std::error_code ignored;
  const fs::path libraries =
      fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() / "lib";
  if (fs::exists(libraries / kBackend)) return libraries / kBackend;
  for (const fs::directory_entry& python : fs::directory_iterator(libraries, ignored)) {
    for (const char* packages : {"site-packages", "dist-packages"}) {
      fs::path path = python.path() / packages / "ingot/lib" / kBackend;
      if (fs::exists(path, ignored)) return path;
    }
  }
  stop(INGOT_IO_ERROR, "{} is not under {}; name it with --backend", kBackend, libraries.string());
}

int64_t next_version(const fs::path& folder) {
  int64_t latest = 0;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    int64_t version = 0;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data(), end, version).ptr == end) latest = std::max(latest, version);
  }
  return latest + 1;
}

void write_file(std::string_view contents, const fs::path& path) {
  check(save_file(std::as_bytes(std::span(contents)), path.c_str()).to_c());
}

class TritonRepoCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"model", &path_, "An .ingot file", "FILE", /*is_required=*/true},
        {"-o,--output", &repository_, "The repository; default: models", "FOLDER"},
        {"--name", &name_, "What clients call the model; default: the file's name"},
        {"--method", &settings_.method, "Default: the first"},
        {"--device", &settings_.device,
         "cpu, cuda for every GPU, or cuda:N; default: the file's own"},
        {"--instances", &settings_.instances, "Sessions on each device; default: 2"},
        {"--max-batch-size", &settings_.max_batch_size,
         "0 for no batching; default: the model's own"},
        {"--queue-delay-us", &settings_.queue_delay,
         "How long a request may wait for others; default: 100"},
        {"--threads", &settings_.threads, "CPU threads; default: the file's own setting"},
        {"--memory-limit", &settings_.memory_limit,
         "Bytes for each instance, apart from the weights"},
        {"--replace-config", &replaces_config_, "Overwrite a config.pbtxt that differs"},
        {"--backend", &backend_, "Default: the libtriton_ingot.so that came with this program",
         "FILE"},
    };
  }

  int run(const Strings& /*words*/) override {
    check_arguments();
    const std::string config = triton_config(path_, settings_);
    try {
      const InputFile backend(backend_.empty() ? find_backend().string() : backend_);
      const fs::path folder = fs::path(repository_) / name_;
      const int64_t version = next_version(folder);
      write_config(config, folder);
      add_version(backend, folder, version);
      fmt::print("wrote version {} of '{}'; serve it with: tritonserver --model-repository {}\n",
                 version, name_, fs::absolute(repository_).string());
    } catch (const fs::filesystem_error& error) {
      stop(INGOT_IO_ERROR, "cannot write '{}': {}", error.path1().string(), error.code().message());
    }
    return 0;
  }

 private:
  void check_arguments() {
    if (name_.empty()) name_ = fs::path(path_).stem();
    if (name_.starts_with('.') || name_.find('/') != std::string::npos) {
      stop(INGOT_INVALID_ARGUMENT, "--name: expected the name of a folder, got '{}'", name_);
    }
    if (settings_.instances < 1 || settings_.queue_delay < 0 || settings_.threads < 0 ||
        settings_.memory_limit < 0) {
      stop(INGOT_INVALID_ARGUMENT, "expected at least one instance, and no negative setting");
    }
    const std::string& device = settings_.device;
    const bool is_numbered = device.size() > 5 && device.starts_with("cuda:") &&
                             device.find_first_not_of("0123456789", 5) == std::string::npos;
    if (!device.empty() && device != "cpu" && device != "cuda" && !is_numbered) {
      stop(INGOT_INVALID_ARGUMENT, "--device: expected cpu, cuda or cuda:N, got '{}'", device);
    }
  }

  void write_config(const std::string& config, const fs::path& folder) const {
    const fs::path path = folder / "config.pbtxt";
    fs::create_directories(folder);
    if (!fs::exists(path) || replaces_config_) return write_file(config, path);
    const InputFile kept(path);
    if (kept.contents() == config) return;
    if (const std::string conflict = triton_conflict(kept.contents(), config); !conflict.empty()) {
      stop(INGOT_INVALID_ARGUMENT, "{} does not suit: {}; --replace-config overwrites it",
           path.string(), conflict);
    }
    fmt::print(stderr,
               "note: keeping {}, which differs from what this would write; --replace-config "
               "overwrites it\n",
               path.string());
  }

  // A server that watches the repository takes only folders whose names are numbers.
  void add_version(const InputFile& backend, const fs::path& folder, int64_t version) const {
    const fs::path unfinished = folder / fmt::format(".unfinished-{}", getpid());
    fs::create_directory(unfinished);
    try {
      write_file(InputFile(path_).contents(), unfinished / "model.ingot");
      write_file(backend.contents(), unfinished / kBackend);
      fs::rename(unfinished, folder / std::to_string(version));
    } catch (...) {
      fs::remove_all(unfinished);
      throw;
    }
  }

  std::string path_;
  std::string repository_ = "models";
  std::string name_;
  TritonSettings settings_;
  bool replaces_config_ = false;
  std::string backend_;
};

}  // namespace

std::unique_ptr<Command> make_triton_repo() {
  return std::make_unique<TritonRepoCommand>();
}

}  // namespace ingot::cli

// The command bundle: a folder that runs one file, and a Dockerfile for it.
#include <unistd.h>

#include <filesystem>
#include <map>

#include "backends/cuda/run/step_format.h"
#include "cli/engine_needs.h"
#include "cli/files.h"
#include "cli/nvidia.h"
#include "cli/process.h"
#include "cli/text.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

// A GPU image has a base, for NVIDIA's container runtime to add the driver to.
constexpr const char* kGpuBase = R"(FROM ubuntu:24.04
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute
)";
constexpr const char* kCpuBase = "FROM scratch\n";
constexpr const char* kDockerfile = R"({}COPY . /
ENV LD_LIBRARY_PATH={}
WORKDIR /ingot
ENTRYPOINT ["/ingot/bin/{}"]
)";

bool begins_with_any(std::string_view name, std::initializer_list<const char*> beginnings) {
  return std::any_of(beginnings.begin(), beginnings.end(),
                     [&](const char* beginning) { return name.starts_with(beginning); });
}

bool is_of_the_system(std::string_view name) {
  return begins_with_any(name, {"libc.so", "libm.so", "libdl.so", "libpthread.so", "librt.so",
                                "libstdc++.so", "libgcc_s.so"});
}

// Which file goes where. A bundle is laid out as the root of its image.
class Contents {
 public:
  explicit Contents(bool has_system) : has_system_(has_system) {}

  void add(const fs::path& place, const fs::path& source) { files_[place] = source; }

  // With the libraries that it links, as the loader would find them.
  void add_binary(const fs::path& folder, const fs::path& source) {
    add(folder / source.filename(), source);
    const Finished listing = run_and_capture({"ldd", fs::absolute(source)});
    if (listing.output.find("not a dynamic executable") != std::string::npos) return;
    if (!listing.has_succeeded) {
      stop(INGOT_IO_ERROR, "cannot list what '{}' links: {}", source.string(), listing.output);
    }
    for (const std::string_view line : split(listing.output, '\n')) {
      if (line.starts_with('\t')) add_linked(line.substr(1, line.rfind(" (0x") - 1), source);
    }
  }

  void add_libraries_beside(const fs::path& library, std::initializer_list<const char*> names) {
    for (const fs::directory_entry& entry : fs::directory_iterator(library.parent_path())) {
      // Of the several names that one file has, the loader asks for that with the same version.
      const std::string name = entry.path().filename();
      if (begins_with_any(name, names) && entry.path().extension() == library.extension()) {
        add_binary("ingot/lib", entry.path());
      }
    }
  }

  void copy_to(const fs::path& root) const {
    for (const auto& [place, source] : files_) {
      const fs::path folder = root / place.parent_path();
      // A library keeps its full name too, which is the one that cuDNN looks for first.
      const bool is_library = place.parent_path() == "ingot/lib";
      const fs::path name = (is_library ? fs::canonical(source) : place).filename();
      fs::create_directories(folder);
      fs::copy_file(source, folder / name, fs::copy_options::skip_existing);
      if (name != place.filename()) fs::create_symlink(name, root / place);
    }
  }

  void print() const {
    uint64_t total = 0;
    for (const auto& [place, source] : files_) {
      fmt::print("{:>10}  {}\n", bytes_text(fs::file_size(source)), place.string());
      total += fs::file_size(source);
    }
    fmt::print("{:>10}  in all\n", bytes_text(total));
  }

 private:
  // `entry` is "NAME => PATH", the loader's own path, or the name of the kernel's library.
  void add_linked(std::string_view entry, const fs::path& user) {
    constexpr std::string_view kArrow = " => ";
    const size_t arrow = entry.find(kArrow);
    const std::string_view name = entry.substr(0, arrow);
    const std::string_view path = arrow == entry.npos ? name : entry.substr(arrow + kArrow.size());
    if (begins_with_any(name, {"libcuda.so", "libnvidia-"})) return;  // these must be the host's
    if (path == "not found") {
      stop(INGOT_IO_ERROR, "'{}' links {}, which was not found", user.string(), name);
    }
    if (!path.starts_with('/') && arrow == entry.npos) return;
    if (name.starts_with('/')) {
      if (has_system_) add(name.substr(1), path);
    } else if (!is_of_the_system(name)) {
      add(fs::path("ingot/lib") / name, path);
    } else if (has_system_) {
      add(fs::path("lib") / name, path);
    }
  }

  bool has_system_;
  std::map<fs::path, fs::path> files_;
};

fs::path require(NvidiaLibrary library, const char* name) {
  fs::path path = find_library(library).path;
  if (!path.empty()) return path;
  stop(INGOT_IO_ERROR,
       "the file needs {}, which was not found: `ingot doctor` says how to get it, and a file "
       "compiled with --driver-only needs none",
       name);
}

void add_nvidia_libraries(const EngineNeeds& needs, Contents& contents) {
  const bool uses_cudnn =
      needs.kernels.contains(cuda::kConvStep) || needs.kernels.contains(cuda::kAttentionStep);
  if (uses_cudnn || needs.kernels.contains(cuda::kMatMulStep)) {
    contents.add_binary("ingot/lib", require(NvidiaLibrary::kCublas, "cuBLASLt"));
  }
  if (!uses_cudnn) return;
  // cuDNN opens these by itself. Its other parts serve an older interface.
  contents.add_libraries_beside(
      require(NvidiaLibrary::kCudnn, "cuDNN"),
      {"libcudnn.so", "libcudnn_graph.", "libcudnn_engines_", "libcudnn_heuristic."});
  const fs::path nvrtc = require(NvidiaLibrary::kNvrtc, "NVRTC");
  const std::string builtins =
      "libnvrtc-builtins.so." + find_library(NvidiaLibrary::kNvrtc).version;
  contents.add_binary("ingot/lib", nvrtc);
  contents.add_binary("ingot/lib", nvrtc.parent_path() / builtins);
}

class BundleCommand : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"model", &path_, "An .ingot file", "FILE", /*is_required=*/true},
        {"-o,--output", &output_, "A folder that is new or empty", "FOLDER", /*is_required=*/true},
        {"--device", &device_, "cpu or cuda; default: the file's own"},
        {"--program", &program_, "Your own program, to take the place of ingot-run", "FILE"},
    };
  }

  int run(const Strings& /*words*/) override {
    const EngineNeeds needs = read_needs(path_, device_);
    try {
      const fs::path program = choose_program(needs);
      Contents contents(/*has_system=*/!needs.is_for_gpu);
      contents.add("ingot/model.ingot", path_);
      contents.add_binary("ingot/bin", program);
      if (needs.is_for_gpu) add_nvidia_libraries(needs, contents);
      write(contents, needs.is_for_gpu,
            fmt::format(kDockerfile, needs.is_for_gpu ? kGpuBase : kCpuBase,
                        needs.is_for_gpu ? "/ingot/lib" : "/ingot/lib:/lib",
                        program.filename().string()));
      contents.print();
    } catch (const fs::filesystem_error& error) {
      stop(INGOT_IO_ERROR, "cannot bundle '{}': {}", error.path1().string(),
           error.code().message());
    }
    fmt::print("wrote {0}; make an image of it with: docker build {0}\n", output_);
    return 0;
  }

 private:
  fs::path choose_program(const EngineNeeds& needs) const {
    if (program_.empty() && !needs.host_operators.empty()) {
      stop(INGOT_UNSUPPORTED,
           "'{}' leaves {} to PyTorch, which a bundle does not hold; --program takes a program "
           "with its own handlers",
           path_, *needs.host_operators.begin());
    }
    if (program_.empty() && needs.is_for_gpu && !has_cuda_back_end()) {
      stop(INGOT_DEVICE_ERROR, "'{}' is for a GPU, and this build runs on the CPU only", path_);
    }
    const fs::path program = program_.empty() ? own_folder() + "/ingot-run" : program_;
    if (!fs::is_regular_file(program) || access(program.c_str(), X_OK) != 0) {
      stop(INGOT_IO_ERROR, "there is no program '{}'", program.string());
    }
    return program;
  }

  // The folder appears whole or not at all.
  void write(const Contents& contents, bool is_for_gpu, const std::string& dockerfile) const {
    fs::path folder = fs::weakly_canonical(fs::absolute(output_));
    if (!folder.has_filename()) folder = folder.parent_path();
    if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
      stop(INGOT_INVALID_ARGUMENT, "--output: '{}' exists, and is not an empty folder", output_);
    }
    const fs::path unfinished = fmt::format("{}.{}.tmp", folder.string(), getpid());
    try {
      contents.copy_to(unfinished);
      make_default_device(unfinished / "ingot/model.ingot", is_for_gpu);
      write_output("--output", unfinished / "Dockerfile", dockerfile, path_);
      fs::rename(unfinished, folder);
    } catch (...) {
      std::error_code ignored;
      fs::remove_all(unfinished, ignored);
      throw;
    }
  }

  std::string path_;
  std::string output_;
  std::string device_;
  std::string program_;
};

}  // namespace

std::unique_ptr<Command> make_bundle() {
  return std::make_unique<BundleCommand>();
}

}  // namespace ingot::cli

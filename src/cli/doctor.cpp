// The command doctor: what this host offers Ingot, and how to mend what it lacks.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "backends/cpu/run/isa.h"
#include "backends/cpu/run/thread_pool.h"
#include "cli/nvidia.h"
#include "cli/process.h"
#include "cli/text.h"
#include "compiler/cache/disk_cache.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

// The value on the first line of /proc/cpuinfo that begins with `key`.
std::string processor_fact(std::string_view key) {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with(key) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "";
}

// Those that the kernels use.
std::string processor_features() {
  const std::string all =
      fmt::format(" {} {} ", processor_fact("flags"), processor_fact("Features"));
  std::string used;
  for (const char* name : {"sse4_2", "avx2", "fma", "f16c", "avx_vnni", "avx512f", "avx512_vnni",
                           "avx512_bf16", "amx_int8", "amx_bf16", "asimd", "asimddp"}) {
    if (all.find(fmt::format(" {} ", name)) != std::string::npos) used += fmt::format(" {}", name);
  }
  return used;
}

std::string describe_contents(const fs::path& root) {
  std::string text;
  std::error_code ignored;
  for (const fs::directory_entry& cache : fs::directory_iterator(root, ignored)) {
    uint64_t bytes = 0;
    for (const fs::directory_entry& entry : fs::directory_iterator(cache, ignored)) {
      const uintmax_t size = entry.file_size(ignored);
      if (!ignored) bytes += size;
    }
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", cache.path().filename().string(),
                        bytes_text(bytes));
  }
  return text.empty() ? "empty" : text;
}

// A problem breaks something that should work on this host. A note closes only one route.
class DoctorCommand : public Command {
 public:
  std::vector<Argument> arguments() override { return {}; }

  int run(const Strings& /*words*/) override {
    ok(fmt::format("Ingot {}, in {}", ingot_version(), own_folder()));
    check_processor();
    if (has_cuda_back_end()) {
      check_libraries(check_gpus());
    } else {
      note("this build of Ingot has no NVIDIA back end", "build it with -DINGOT_CUDA=ON");
    }
    check_pytorch();
    check_caches();
    if (problem_count_ > 0) fmt::print("Problems: {}\n", problem_count_);
    return problem_count_ > 0 ? 1 : 0;
  }

 private:
  static void ok(const std::string& text) { fmt::print("ok       {}\n", text); }

  static void note(const std::string& text, const std::string& fix) {
    fmt::print("note     {}\n         fix: {}\n", text, fix);
  }

  void problem(const std::string& text, const std::string& fix) {
    fmt::print("problem  {}\n         fix: {}\n", text, fix);
    ++problem_count_;
  }

  void check_processor() {
    const std::string name = processor_fact("model name");
    ok(fmt::format("processor: {}with{}", name.empty() ? "" : name + ", ", processor_features()));
    const char* cap = std::getenv("INGOT_CPU_ISA");
    const bool is_capped = cap != nullptr && cap[0] != '\0';
    cpu::Isa isa = cpu::Isa::kPortable;
    if (const Status status = cpu::choose_isa(isa); !status.ok()) {
      return problem(status.message(), is_capped ? "unset INGOT_CPU_ISA" : "use a newer processor");
    }
    ok(fmt::format("CPU kernels: {}, on {} threads", cpu::name_of(isa),
                   cpu::default_thread_count()));
    if (is_capped) {
      note(fmt::format("INGOT_CPU_ISA allows nothing beyond {}", cap), "unset INGOT_CPU_ISA");
    }
  }

  // Gives whether there is one to use.
  bool check_gpus() {
    const FoundLibrary driver = find_library(NvidiaLibrary::kDriver);
    if (driver.path.empty()) {
      const char* fix = "install NVIDIA's driver, 545 or later; in a container, pass --gpus all";
      if (access("/proc/driver/nvidia", F_OK) == 0) {
        problem("the kernel has NVIDIA's module, but libcuda.so.1 was not found", fix);
      } else {
        note("there is no NVIDIA driver, so models can be built for a GPU but not run on one", fix);
      }
      return false;
    }
    ok(fmt::format("driver {}: {}", driver.version, driver.path));
    const Gpus gpus = find_gpus();
    for (const std::string& gpu : gpus.usable) ok(gpu);
    if (gpus.refusal.empty()) return true;

    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    if (driver.path.find("/stubs/") != std::string::npos) {
      problem("the driver is the toolkit's stub", "take its folder out of LD_LIBRARY_PATH");
    } else if (visible != nullptr && gpus.refusal.ends_with("sees none")) {
      problem(fmt::format("{}; CUDA_VISIBLE_DEVICES is '{}'", gpus.refusal, visible),
              "unset CUDA_VISIBLE_DEVICES");
    } else {
      problem(gpus.refusal, "update the driver and reboot, then see that nvidia-smi lists the GPU");
    }
    return !gpus.usable.empty();
  }

  static bool is_found(NvidiaLibrary library, const char* name) {
    const FoundLibrary found = find_library(library);
    if (found.path.empty()) return false;
    const fs::path path = fs::path(found.path).lexically_normal();
    ok(fmt::format("{} {}: {}", name, found.version, path.string()));
    return true;
  }

  void check_libraries(bool has_gpu) {
    const bool is_cuda_12 = find_library(NvidiaLibrary::kDriver).version.starts_with("for CUDA 12");
    const char* suffix = is_cuda_12 ? "-cu12" : "";
    if (!is_found(NvidiaLibrary::kNvrtc, "NVRTC")) {
      const std::string text = "NVRTC was not found, so nothing can be compiled for a GPU";
      const std::string fix = fmt::format("pip install nvidia-cuda-nvrtc{}", suffix);
      has_gpu ? problem(text, fix) : note(text, fix);
    }
    if (!is_found(NvidiaLibrary::kCublas, "cuBLASLt")) {
      note("cuBLASLt was not found, so only Ingot's own GPU kernels are used",
           fmt::format("pip install nvidia-cublas{}", suffix));
    }
    if (!is_found(NvidiaLibrary::kCudnn, "cuDNN")) {
      note("cuDNN 9 was not found, or has no cuBLASLt, so its kernels are not used",
           fmt::format("pip install nvidia-cudnn-cu{}", is_cuda_12 ? 12 : 13));
    }
  }

  void check_pytorch() {
    const std::string python = find_python();
    const Finished probe = run_and_capture({python, "-W", "ignore", "-m", "ingot._doctor"});
    const std::string last_line(split(probe.output, '\n').back());
    if (probe.has_succeeded) return ok(fmt::format("{}, in {}", last_line, python));
    if (last_line.starts_with("cannot run")) {
      return note(last_line + ", so only .pt2 files compile", "export INGOT_PYTHON=<a python3>");
    }
    const std::string install = python + " -m pip install ";
    if (last_line.find("No module named 'ingot'") != std::string::npos) {
      return note(python + " has no torch-ingot, so only .pt2 files compile",
                  install + "torch-ingot");
    }
    if (last_line.ends_with("No module named 'torch'")) {
      return note(python + " has no PyTorch, so only .pt2 files compile", install + "torch");
    }
    const bool is_ours = last_line.find("Ingot's library") != std::string::npos;
    problem(fmt::format("{}: {}", python, last_line),
            is_ours ? "unset INGOT_LIBRARY; " + install + "--force-reinstall --no-deps torch-ingot"
                    : install + "--upgrade --force-reinstall torch");
  }

  void check_caches() {
    const fs::path root = cache_root({});
    const char* fix = "export XDG_CACHE_HOME=<a folder that you can write to>";
    if (root.empty()) return problem("with no HOME there is no cache, so every build is slow", fix);
    std::error_code ignored;
    fs::path nearest = root;
    while (!fs::exists(nearest, ignored) && nearest.has_relative_path()) {
      nearest = nearest.parent_path();
    }
    if (!fs::is_directory(nearest, ignored) || access(nearest.c_str(), W_OK) != 0) {
      return problem(fmt::format("the caches cannot be written under {}", nearest.string()), fix);
    }
    ok(fmt::format("caches in {}: {}", root.string(), describe_contents(root)));
  }

  int problem_count_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_doctor() {
  return std::make_unique<DoctorCommand>();
}

}  // namespace ingot::cli

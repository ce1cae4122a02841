#include "backends/cuda/compile/nvrtc.h"

#include <nvrtc.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <vector>

#include "backends/cuda/compile/kernel_files.h"
#include "backends/cuda/run/shared_library.h"
#include "base/log.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

#define INGOT_NVRTC_FUNCTIONS(X)       \
  X(get_version, nvrtcVersion)         \
  X(error_string, nvrtcGetErrorString) \
  X(create, nvrtcCreateProgram)        \
  X(destroy, nvrtcDestroyProgram)      \
  X(compile, nvrtcCompileProgram)      \
  X(log_size, nvrtcGetProgramLogSize)  \
  X(get_log, nvrtcGetProgramLog)       \
  X(cubin_size, nvrtcGetCUBINSize)     \
  X(get_cubin, nvrtcGetCUBIN)

struct Nvrtc {
  INGOT_NVRTC_FUNCTIONS(INGOT_FUNCTION_MEMBER)
  int version = 0;  // such as 13000
  const char* missing = nullptr;
};

Nvrtc open_nvrtc() {
  void* library = open_nvrtc_library();
  if (library == nullptr) {
    refuse(
        "compiling for a GPU needs NVRTC (libnvrtc.so.12, or .13 with a CUDA 13 driver), which was "
        "not found: install the CUDA toolkit or PyPI's nvidia-cuda-nvrtc, or set CUDA_HOME");
  }
  Nvrtc api;
  INGOT_NVRTC_FUNCTIONS(INGOT_FIND_FUNCTION)
  if (api.missing != nullptr) refuse("NVRTC lacks the function {}", api.missing);
  int major = 0;
  int minor = 0;
  api.get_version(&major, &minor);
  api.version = 1000 * major + 10 * minor;
  return api;
}

const Nvrtc& nvrtc() {
  static const Nvrtc kApi = open_nvrtc();
  return kApi;
}

void require(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) raise(INGOT_INTERNAL, "NVRTC: {}", nvrtc().error_string(result));
}

class NvrtcProgram {
 public:
  NvrtcProgram(const std::string& source, const std::string& name) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const KernelFile& file : kernel_files()) {
      names.push_back(file.name);
      texts.push_back(file.text);
    }
    require(nvrtc().create(&program_, source.c_str(), name.c_str(), static_cast<int>(names.size()),
                           texts.data(), names.data()));
  }
  NvrtcProgram(const NvrtcProgram&) = delete;
  NvrtcProgram& operator=(const NvrtcProgram&) = delete;
  ~NvrtcProgram() { api_.destroy(&program_); }

  nvrtcResult compile(int architecture, bool with_lines) {
    const std::string target =
        fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : "");
    std::vector<const char*> options = {target.c_str(), "--std=c++17", "-default-device"};
    if (api_.version >= 12040) options.push_back("--minimal");
    if (api_.version >= 12090) options.push_back("--no-cache");  // Ingot has its own
    if (with_lines) options.push_back("--generate-line-info");
    if (is_logged(INGOT_LOG_DEBUG)) options.push_back("--ptxas-options=-v");
    return api_.compile(program_, static_cast<int>(options.size()), options.data());
  }

  std::string messages() const {
    std::string text = read(api_.log_size, api_.get_log);
    while (!text.empty() && (text.back() == '\0' || text.back() == '\n')) text.pop_back();
    return text;
  }

  std::string cubin() const { return read(api_.cubin_size, api_.get_cubin); }

 private:
  std::string read(decltype(Nvrtc::log_size) get_size, decltype(Nvrtc::get_log) get) const {
    size_t size = 0;
    require(get_size(program_, &size));
    std::string bytes(size, '\0');
    require(get(program_, bytes.data()));
    return bytes;
  }

  const Nvrtc& api_ = nvrtc();
  nvrtcProgram program_ = nullptr;
};

void dump(const char* folder, const std::string& name, const std::string& contents) {
  mkdir(folder, 0777);
  const std::string path = fmt::format("{}/{}", folder, name);
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) return log(INGOT_LOG_WARNING, "could not write %s", path.c_str());
  std::fwrite(contents.data(), 1, contents.size(), file);
  std::fclose(file);
}

size_t hash_of(std::string_view text) {
  return std::hash<std::string_view>()(text);
}

}  // namespace

std::string compile_cubin(const std::string& source, int architecture) {
  const std::string stem = fmt::format("kernel_{:016x}", hash_of(source));
  const char* folder = std::getenv("INGOT_DUMP_KERNELS");
  if (folder != nullptr) dump(folder, stem + ".cu", source);

  NvrtcProgram program(source, stem + ".cu");
  const nvrtcResult result = program.compile(architecture, /*with_lines=*/folder != nullptr);
  if (result != NVRTC_SUCCESS) {
    raise(result == NVRTC_ERROR_INVALID_OPTION ? INGOT_UNSUPPORTED : INGOT_INTERNAL,
          "NVRTC {}.{} could not compile a kernel for sm_{} ({}; INGOT_DUMP_KERNELS=folder writes "
          "its source):\n{}",
          nvrtc().version / 1000, nvrtc().version % 1000 / 10, architecture,
          nvrtc().error_string(result), program.messages());
  }
  log(INGOT_LOG_DEBUG, "%s: %s", stem.c_str(), program.messages().c_str());
  std::string cubin = program.cubin();
  if (folder != nullptr) dump(folder, stem + ".cubin", cubin);
  return cubin;
}

int nvrtc_version() {
  return nvrtc().version;
}

const std::string& toolchain_identity() {
  static const std::string kIdentity = [] {
    std::string identity = fmt::format("nvrtc {}", nvrtc().version);
    for (const KernelFile& file : kernel_files()) {
      identity += fmt::format(" {}:{:x}", file.name, hash_of(file.text));
    }
    return identity;
  }();
  return kIdentity;
}

}  // namespace ingot::cuda

// FLAC, Ogg, MP3 and the rest, through libsndfile. It is under the LGPL, so it is opened at run
// time, and the little of its interface that is used is declared here.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "ingot/tensor.hpp"
#include "tasks/audio/converter.h"
#include "tasks/audio/formats.h"

namespace ingot::audio {
namespace {

namespace fs = std::filesystem;

struct SoundInfo {
  int64_t frames;  // INT64_MAX where unknown
  int rate;
  int channels;
  int format;
  int sections;
  int seekable;
};

constexpr int kReadMode = 0x10;
constexpr int kContainerMask = 0x0FFF0000;
constexpr int kOgg = 0x200000;
constexpr int kMpeg = 0x230000;
constexpr int64_t kBlockSamples = 1 << 15;

struct Api {
  void* (*open_fd)(int descriptor, int mode, SoundInfo* info, int closes_descriptor) = nullptr;
  int64_t (*read_frames)(void* file, float* samples, int64_t frames) = nullptr;
  int (*error)(void* file) = nullptr;
  const char* (*describe_error)(void* file) = nullptr;
  int (*close)(void* file) = nullptr;
};

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code missing;
  return {fs::directory_iterator(folder, missing), fs::directory_iterator()};
}

// PyPI's soundfile carries a copy. Ingot is in site-packages/ingot/lib, or in the same
// environment's bin.
void* open_python_copy() {
  Dl_info self = {};
  if (dladdr(&kBlockSamples, &self) == 0) return nullptr;
  std::error_code missing;
  std::vector<fs::path> packages = {fs::path(self.dli_fname).parent_path() / "../.."};
  const fs::path program = fs::read_symlink("/proc/self/exe", missing);
  for (const fs::path& python : entries_of(program.parent_path() / "../lib")) {
    packages.push_back(python / "site-packages");
  }
  for (const fs::path& folder : packages) {
    for (const fs::path& file : entries_of(folder / "_soundfile_data")) {
      if (file.filename().string().starts_with("libsndfile")) return dlopen(file.c_str(), RTLD_NOW);
    }
  }
  return nullptr;
}

void* open_library() {
  if (const char* chosen = std::getenv("INGOT_SNDFILE")) return dlopen(chosen, RTLD_NOW);
  for (const char* name : {"libsndfile.so.1", "libsndfile.1.dylib"}) {
    if (void* library = dlopen(name, RTLD_NOW)) return library;
  }
  return open_python_copy();
}

std::optional<Api> load_api() {
  void* library = open_library();
  if (library == nullptr) return std::nullopt;
  const auto find = [library]<typename Function>(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  Api api;
  const bool is_whole = find("sf_open_fd", api.open_fd) &&
                        find("sf_readf_float", api.read_frames) && find("sf_error", api.error) &&
                        find("sf_strerror", api.describe_error) && find("sf_close", api.close);
  return is_whole ? std::optional(api) : std::nullopt;
}

// libsndfile takes an Ogg file's length from its last whole page, and so does not notice a cut.
bool ends_within_ogg_page(int descriptor) {
  constexpr size_t kHeaderBytes = 27;  // the last of which counts the bytes of a table of lengths
  constexpr off_t kLongestPage = 1 << 16;
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return false;
  std::string tail(std::min(status.st_size, kLongestPage), '\0');
  const auto bytes = std::ssize(tail);
  if (pread(descriptor, tail.data(), bytes, status.st_size - bytes) != bytes) return false;
  const size_t start = tail.rfind(std::string_view("OggS\0", 5));
  if (start == std::string::npos) return false;

  const std::string_view page = std::string_view(tail).substr(start);
  if (page.size() < kHeaderBytes) return true;
  const size_t parts = static_cast<uint8_t>(page[kHeaderBytes - 1]);
  size_t length = kHeaderBytes + parts;
  for (const char part : page.substr(kHeaderBytes, parts)) length += static_cast<uint8_t>(part);
  return page.size() < length;
}

class SndfileReader final : public Reader {
 public:
  SndfileReader(ByteStream stream, const Api& api)
      : stream_(std::move(stream)), api_(api), file_(nullptr, api.close) {
    // It gets a descriptor of its own, because some releases close one that they fail on.
    const int descriptor = stream_.rewound();
    file_.reset(api_.open_fd(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), kReadMode, &info_, 1));
    if (!file_) {
      stream_.reject(std::string("is damaged, or is not audio: ") + api_.describe_error(nullptr));
    }
    if (const std::string problem = problem_with({info_.rate, info_.channels}); !problem.empty()) {
      stream_.reject("is damaged: " + problem);
    }
    if (container() == kOgg && ends_within_ogg_page(descriptor)) stream_.reject("is cut short");
  }

  Format format() const override { return {info_.rate, info_.channels}; }

  bool read(std::vector<float>& samples) override {
    samples.resize(kBlockSamples);
    const int64_t frames =
        api_.read_frames(file_.get(), samples.data(), kBlockSamples / info_.channels);
    if (api_.error(file_.get()) != 0) {
      stream_.reject(std::string("is damaged: ") + api_.describe_error(file_.get()));
    }
    samples.resize(frames * info_.channels);
    frames_read_ += frames;
    if (frames > 0) return true;
    if (frames_read_ == 0) stream_.reject("holds no audio");
    // The length of an MP3 may be only an estimate.
    if (container() != kMpeg && info_.frames != INT64_MAX && frames_read_ < info_.frames) {
      stream_.reject("is damaged or cut short: it has " + std::to_string(frames_read_) +
                     " of its " + std::to_string(info_.frames) + " frames");
    }
    return false;
  }

 private:
  int container() const { return info_.format & kContainerMask; }

  ByteStream stream_;
  Api api_;
  std::unique_ptr<void, int (*)(void*)> file_;
  SoundInfo info_ = {};
  int64_t frames_read_ = 0;
};

}  // namespace

std::unique_ptr<Reader> open_with_sndfile(ByteStream stream) {
  static const std::optional<Api> kApi = load_api();
  if (!kApi) {
    stream.reject(
        "is not an uncompressed WAV file. Other formats need libsndfile: install libsndfile1 or "
        "PyPI's soundfile, or name the library in INGOT_SNDFILE");
  }
  return std::make_unique<SndfileReader>(std::move(stream), *kApi);
}

}  // namespace ingot::audio

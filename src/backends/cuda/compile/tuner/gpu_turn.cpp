#include "backends/cuda/compile/tuner/gpu_turn.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>

#include "base/log.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

// A turn lasts milliseconds, so a build that keeps one for this long has hung or been stopped.
constexpr std::chrono::seconds kLongestWait{10};
constexpr useconds_t kPollMicroseconds = 200;

}  // namespace

GpuTurn::GpuTurn(const Device& device, bool is_needed) {
  if (!is_needed) return;
  const char* folder = std::getenv("TMPDIR");
  const std::string path =
      fmt::format("{}/ingot-{}-gpu-{:x}.lock", folder != nullptr ? folder : "/tmp", getuid(),
                  device.bus_address);
  file_ = open(path.c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

void GpuTurn::lock() {
  is_held_ = true;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (file_ >= 0 && flock(file_, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) {
      log(INGOT_LOG_INFO, "timing kernels without waiting for other builds on this GPU");
      return give_up();
    }
    usleep(kPollMicroseconds);
  }
}

void GpuTurn::unlock() {
  is_held_ = false;
  if (file_ >= 0) flock(file_, LOCK_UN);
}

void GpuTurn::give_up() {
  if (file_ >= 0) close(file_);
  file_ = -1;
}

}  // namespace ingot::cuda

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <sched.h>
#include <unistd.h>

#include "backends/cpu/run/thread_pool.h"
#include "base/log.h"

namespace ingot::cpu {
namespace {

constexpr int kMostThreads = 1024;

#if defined(__linux__)

// Gives how many of up to two numbers the file starts with.
int read_numbers(const char* folder, const char* name, long long* numbers) {
  char path[PATH_MAX + 32];
  std::snprintf(path, sizeof(path), "%s/%s", folder, name);
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return 0;
  const int count = std::fscanf(file, "%lld %lld", &numbers[0], &numbers[1]);
  std::fclose(file);
  return count;
}

// The cores' worth of time that one control group may use, by either version of the interface.
int quota_of(const char* folder) {
  long long numbers[3] = {};
  const bool found = read_numbers(folder, "cpu.max", numbers) == 2 ||
                     (read_numbers(folder, "cpu.cfs_quota_us", numbers) == 1 &&
                      read_numbers(folder, "cpu.cfs_period_us", numbers + 1) == 1);
  const long long quota = numbers[0];
  const long long period = numbers[1];
  if (!found || quota <= 0 || period <= 0) return kMostThreads;
  return static_cast<int>(std::clamp<long long>(quota / period, 1, kMostThreads));
}

// Every enclosing group limits it too.
int least_quota(const char* mount, const char* group) {
  char folder[PATH_MAX];
  std::snprintf(folder, sizeof(folder), "%s%s", mount, group);
  int least = quota_of(folder);
  while (char* slash = std::strrchr(folder + std::strlen(mount), '/')) {
    *slash = '\0';
    least = std::min(least, quota_of(folder));
  }
  return least;
}

int cgroup_limit() {
  std::FILE* file = std::fopen("/proc/self/cgroup", "re");
  if (file == nullptr) return kMostThreads;
  int limit = kMostThreads;
  char line[1024];  // "number:controllers:group"
  while (std::fgets(line, sizeof(line), file) != nullptr) {
    line[std::strcspn(line, "\n")] = '\0';
    const char* group = std::strchr(line, '/');
    if (group == nullptr) continue;
    if (std::strncmp(line, "0::", 3) == 0) {
      limit = std::min(limit, least_quota("/sys/fs/cgroup", group));
    } else if (std::strstr(line, "cpu,") != nullptr || std::strstr(line, "cpu:") != nullptr) {
      limit = std::min(limit, least_quota("/sys/fs/cgroup/cpu", group));
    }
  }
  std::fclose(file);
  return limit;
}

#endif

int available_cores() {
  int cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) cores = CPU_COUNT(&allowed);
  static const int kLimit = cgroup_limit();
  cores = std::min(cores, kLimit);
#endif
  return std::clamp(cores, 1, kMostThreads);
}

}  // namespace

int default_thread_count() {
  const char* text = std::getenv("INGOT_THREADS");
  if (text != nullptr && *text != '\0') {
    char* end = nullptr;
    const long count = std::strtol(text, &end, 10);
    if (*end == '\0' && count >= 1 && count <= kMostThreads) return static_cast<int>(count);
    log(INGOT_LOG_WARNING, "ignoring INGOT_THREADS: expected a number from 1 to %d, got '%s'",
        kMostThreads, text);
  }
  return available_cores();
}

}  // namespace ingot::cpu

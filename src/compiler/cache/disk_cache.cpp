#include "compiler/cache/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <memory>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/log.h"
#include "runtime/file.h"

namespace ingot {
namespace {

constexpr std::string_view kSuffix = ".entry";

// Entries can hold code, so the folders are the user's alone.
bool make_folders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), 0700);
  }
  return access(path.c_str(), W_OK) == 0;
}

// Seeded by the key, so that it also shows up an entry under the wrong name.
uint64_t checksum(std::string_view key, std::string_view value) {
  return XXH3_64bits_withSeed(value.data(), value.size(), XXH3_64bits(key.data(), key.size()));
}

Status write_entry(const std::string& path, uint64_t checksum, std::string_view value) {
  AtomicFile file;
  INGOT_TRY(file.open(path.c_str()));
  INGOT_TRY(file.write(std::as_bytes(std::span(&checksum, 1))));
  INGOT_TRY(file.write(std::as_bytes(std::span(value))));
  return file.commit(/*durable=*/false);
}

struct Entry {
  std::pair<time_t, int64_t> last_used;
  std::string path;
  uint64_t bytes = 0;
};

// Also removes what a killed writer left behind. Any other file in the folder is not ours.
std::vector<Entry> list_entries(const std::string& folder) {
  constexpr time_t kAbandonedAfter = 24 * 60 * 60;
  std::vector<Entry> entries;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* item = listing != nullptr ? readdir(listing.get()) : nullptr) {
    const std::string_view name = item->d_name;
    std::string path = fmt::format("{}/{}", folder, name);
    struct stat status = {};
    if (name.find(kSuffix) == std::string_view::npos || stat(path.c_str(), &status) != 0) continue;
    if (name.ends_with(kSuffix)) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         std::move(path),
                         static_cast<uint64_t>(status.st_size)});
    } else if (name.ends_with(".tmp") && std::time(nullptr) - status.st_mtime > kAbandonedAfter) {
      unlink(path.c_str());
    }
  }
  return entries;
}

}  // namespace

std::string cache_root(const CompileOptions& options) {
  if (!options.cache_folder.empty()) return options.cache_folder;
  const char* xdg = std::getenv("XDG_CACHE_HOME");
  if (xdg != nullptr && xdg[0] == '/') return fmt::format("{}/ingot", xdg);
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] != '\0' ? fmt::format("{}/.cache/ingot", home) : "";
}

DiskCache::DiskCache(const CompileOptions& options, std::string_view name, uint64_t capacity)
    : capacity_(capacity) {
  const std::string root = options.cache ? cache_root(options) : "";
  if (!root.empty()) folder_ = fmt::format("{}/{}", root, name);
}

DiskCache::~DiskCache() {
  try {
    if (has_grown_) trim();
  } catch (const std::exception& error) {
    log(INGOT_LOG_INFO, "could not trim the cache: %s", error.what());
  }
}

std::string DiskCache::path_of(std::string_view key) const {
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  return fmt::format("{}/{:016x}{:016x}{}", folder_, hash.high64, hash.low64, kSuffix);
}

std::optional<std::string> DiskCache::find_file(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  std::string path = path_of(key);
  if (access(path.c_str(), R_OK) != 0) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // marks it as used
  return path;
}

std::optional<std::string> DiskCache::place_file(std::string_view key, uint64_t bytes) {
  if (folder_.empty() || bytes > capacity_ / 2 || !make_folders(folder_)) return std::nullopt;
  std::atomic_ref(has_grown_).store(true);
  return path_of(key);
}

std::optional<std::string> DiskCache::get(std::string_view key) const {
  const std::optional<std::string> path = find_file(key);
  MappedFile file;
  if (!path || !file.open(path->c_str()).ok()) return std::nullopt;
  uint64_t stored = 0;
  if (file.bytes().size() >= sizeof stored) {
    std::memcpy(&stored, file.bytes().data(), sizeof stored);
    const auto bytes = file.bytes().subspan(sizeof stored);
    std::string value(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (checksum(key, value) == stored) return value;
  }
  log(INGOT_LOG_INFO, "ignoring the damaged cache entry %s", path->c_str());
  return std::nullopt;
}

void DiskCache::put(std::string_view key, std::string_view value) {
  const std::optional<std::string> path = place_file(key, value.size());
  if (!path) return;
  const Status status = write_entry(*path, checksum(key, value), value);
  if (!status.ok()) log(INGOT_LOG_INFO, "not cached: %s", status.message());
}

void DiskCache::trim() const {
  std::vector<Entry> entries = list_entries(folder_);
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.last_used > b.last_used; });
  uint64_t kept = 0;
  for (const Entry& entry : entries) {
    kept += entry.bytes;
    if (kept > capacity_) unlink(entry.path.c_str());
  }
}

}  // namespace ingot

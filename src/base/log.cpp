#include "base/log.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace ingot {
namespace {

constexpr const char* kLevelNames[] = {"debug", "info", "warning", "error", "off"};

ingot_log_level level_from_environment() {
  const char* name = std::getenv("INGOT_LOG");
  for (int level = INGOT_LOG_DEBUG; name != nullptr && level <= INGOT_LOG_OFF; ++level) {
    if (std::strcmp(name, kLevelNames[level]) == 0) return static_cast<ingot_log_level>(level);
  }
  return INGOT_LOG_WARNING;
}

struct Logger {
  ingot_log_level level = level_from_environment();
  ingot_log_sink sink = nullptr;
  void* user = nullptr;
};

Logger& logger() {
  static Logger instance;
  return instance;
}

}  // namespace

void set_log_sink(ingot_log_level level, ingot_log_sink sink, void* user) {
  logger() = {level, sink, user};
}

bool is_logged(ingot_log_level level) {
  return level >= logger().level;
}

void log(ingot_log_level level, const char* format, ...) {
  if (!is_logged(level)) return;
  char message[2048];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  if (logger().sink != nullptr) {
    logger().sink(logger().user, level, message);
  } else {
    std::fprintf(stderr, "ingot: %s: %s\n", kLevelNames[level], message);
  }
}

}  // namespace ingot

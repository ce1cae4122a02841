// Messages for people. INGOT_LOG=debug|info|warning|error|off sets the level until a host does.
#pragma once

#include "ingot/runtime.h"

namespace ingot {

void set_log_sink(ingot_log_level level, ingot_log_sink sink, void* user);
bool is_logged(ingot_log_level level);
[[gnu::format(printf, 2, 3)]] void log(ingot_log_level level, const char* format, ...);

}  // namespace ingot

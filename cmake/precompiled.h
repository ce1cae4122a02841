// With INGOT_PRECOMPILE, each component parses these once. They are most of a small file's time.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <memory>
#include <span>
#include <string_view>

#if defined(INGOT_ISA)
#include <hwy/highway.h>
#elif defined(INGOT_VERSION)  // a component that reads the format
#include <flatbuffers/flatbuffers.h>
#endif

#if defined(__cpp_exceptions)  // the compiler and the runners
#include <fmt/core.h>

#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>
#endif

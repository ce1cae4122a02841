// Nothing else names a kernel's factory, so the linker drops each kernel that is left out here.
#include "backends/cpu/run/kernel_table.h"

#include <cstring>
#include <string_view>

#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

// Lists are text, in which each name stands between two spaces.
#define INGOT_LISTED(name) " " #name " "

constexpr bool holds(std::string_view list, std::string_view listed_name) {
  return list.find(listed_name) != std::string_view::npos;
}

constexpr std::string_view kAll = INGOT_CPU_KERNELS(INGOT_LISTED);

#if defined(INGOT_SELECTED_KERNELS)
constexpr std::string_view kSelected = INGOT_SELECTED_KERNELS;
#else
constexpr std::string_view kSelected = kAll;
#endif

#if defined(INGOT_WITHOUT_QUANTIZED) && defined(INGOT_CPU_QUANTIZED_KERNELS)
constexpr std::string_view kLeftOut = INGOT_CPU_QUANTIZED_KERNELS(INGOT_LISTED);
#else
constexpr std::string_view kLeftOut;
#endif

constexpr bool all_exist(std::string_view list) {
  for (size_t end = 0; (end = list.find(' ', 1)) != std::string_view::npos;) {
    if (!holds(kAll, list.substr(0, end + 1))) return false;
    list.remove_prefix(end);
  }
  return true;
}
static_assert(all_exist(kSelected), "INGOT_KERNELS names a kernel that is not in kernel_list.h");

Status not_linked(const char* kernel) {
  return fail(INGOT_UNSUPPORTED,
              "this build of Ingot leaves out the CPU kernel '%s'; build it again with this file "
              "in INGOT_MODELS, and with INGOT_QUANTIZED on if the model is quantised",
              kernel);
}

}  // namespace

Status find_factory(const char* kernel, KernelFactory& factory) {
#define INGOT_MATCH(name)                                                                         \
  if (std::strcmp(kernel, #name) == 0) {                                                          \
    if constexpr (holds(kSelected, INGOT_LISTED(name)) && !holds(kLeftOut, INGOT_LISTED(name))) { \
      factory = make_##name;                                                                      \
      return {};                                                                                  \
    }                                                                                             \
    return not_linked(kernel);                                                                    \
  }
  INGOT_CPU_KERNELS(INGOT_MATCH)
#undef INGOT_MATCH
  return fail(INGOT_NO_ENGINE, "this runtime has no CPU kernel '%s'", kernel);
}

}  // namespace ingot::cpu

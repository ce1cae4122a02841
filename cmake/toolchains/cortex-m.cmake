# A Cortex-M with no operating system, with Arm's GNU toolchain and newlib.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

set(CORTEX_M_FLAGS "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard" CACHE STRING "The core")
set(CMAKE_C_FLAGS_INIT "-mthumb ${CORTEX_M_FLAGS}")
# int32_t is `int` on every other target, and templates tell that from `long`. The C interface is
# the same either way.
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -fno-threadsafe-statics -Wno-psabi \
  -U__INT32_TYPE__ -D__INT32_TYPE__=int -U__UINT32_TYPE__ -D__UINT32_TYPE__=unsigned")
# The kernels need four lanes, which Highway emulates. It holds that back from GCC before 12.3 for a
# bug in the vectoriser, which is turned off here.
string(APPEND CMAKE_CXX_FLAGS_INIT " -DHWY_BROKEN_EMU128=0 -fno-tree-vectorize")
# Debian's newlib has no PRId64 without this.
string(APPEND CMAKE_CXX_FLAGS_INIT " -D__int64_t_defined=1")

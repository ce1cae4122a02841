# find_package(ingot) gives ingot::runtime, and ingot::compiler, which includes the runtime.
include("${CMAKE_CURRENT_LIST_DIR}/ingot-targets.cmake")

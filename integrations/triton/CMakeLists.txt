# A backend for NVIDIA's Triton Inference Server. It holds a lean runtime of its own, so that each
# version in a model repository can keep the release that it was checked with.
get_property(runtime_components GLOBAL PROPERTY INGOT_RUNTIME_COMPONENTS)
list(REMOVE_ITEM runtime_components ingot_lean)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_library(triton_ingot MODULE backend.cpp deployment.cpp instance.cpp)
target_compile_options(triton_ingot PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(triton_ingot PRIVATE
  ingot_settings ingot_lean ingot_lean_fmt ingot_task_common ${runtime_components}
  ${INGOT_SYSTEM_LIBRARIES})
target_link_options(triton_ingot PRIVATE LINKER:--version-script=${exports} ${INGOT_DROP_UNUSED})
set_target_properties(triton_ingot PROPERTIES LINK_DEPENDS ${exports})
install(TARGETS triton_ingot DESTINATION ${CMAKE_INSTALL_LIBDIR})

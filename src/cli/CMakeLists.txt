# The programs: `ingot`, and `ingot-run`, which has no compiler. Each holds the library itself, so
# that it runs from wherever it is copied to, and takes from this archive the commands that it lists.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/command_list.cpp$")
add_library(ingot_commands STATIC ${sources})
target_link_libraries(ingot_commands PRIVATE
  ingot_settings ingot_fmt ingot_cli11 ingot_json ingot_stb ingot_schemas ingot_cuda_headers)
target_compile_options(ingot_commands PRIVATE $<$<CONFIG:Release>:-O1>)
if(INGOT_CUDA)
  set_source_files_properties(nvidia.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_WITH_CUDA)
endif()

function(ingot_program target name)
  add_executable(${target} command_list.cpp)
  target_link_libraries(${target} PRIVATE ingot_commands ingot_settings ${ARGN})
  target_link_options(${target} PRIVATE ${INGOT_DROP_UNUSED})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
endfunction()

ingot_program(ingot_lean_program ingot-run ingot_lean ingot_lean_fmt ${runtime_components}
  ${runner_components} ${INGOT_SYSTEM_LIBRARIES})
# That is where a bundle has NVIDIA's libraries.
set_target_properties(ingot_lean_program PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib" BUILD_WITH_INSTALL_RPATH ON)
if(INGOT_COMPILER)
  ingot_program(ingot_program ingot ingot_internals)
  target_compile_definitions(ingot_program PRIVATE INGOT_WITH_COMPILER)
  add_dependencies(ingot_program ingot_lean_program)
endif()

file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(embedded ${PROJECT_BINARY_DIR}/generated/cli/page_files.inc)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR}/page "-DFILES=${page_files}"
          -DOUTPUT=${embedded} -P ${PROJECT_SOURCE_DIR}/src/backends/cuda/EmbedKernels.cmake
  DEPENDS ${page_files}
  VERBATIM)
target_sources(ingot_commands PRIVATE ${embedded})

# The program holds the library itself, so that it runs from wherever it is copied to.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot_program ${sources})
set_target_properties(ingot_program PROPERTIES OUTPUT_NAME ingot)
target_link_libraries(ingot_program PRIVATE ingot_internals ingot_cli11 ingot_json ingot_stb)
target_compile_options(ingot_program PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_options(ingot_program PRIVATE LINKER:--gc-sections)

file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(embedded ${PROJECT_BINARY_DIR}/generated/cli/page_files.inc)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR}/page "-DFILES=${page_files}"
          -DOUTPUT=${embedded} -P ${PROJECT_SOURCE_DIR}/src/backends/cuda/EmbedKernels.cmake
  DEPENDS ${page_files}
  VERBATIM)
target_sources(ingot_program PRIVATE ${embedded})

# The program holds the library itself, so that it runs from wherever it is copied to.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot_program ${sources})
set_target_properties(ingot_program PROPERTIES OUTPUT_NAME ingot)
target_link_libraries(ingot_program PRIVATE ingot_internals ingot_cli11 ingot_json ingot_stb)
target_compile_options(ingot_program PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_options(ingot_program PRIVATE LINKER:--gc-sections)

# Programs that test a build of the runtime alone, which may be for another system.
add_executable(classify ${PROJECT_SOURCE_DIR}/examples/c/classify.c)
target_link_libraries(classify PRIVATE ingot::runtime_static)

add_executable(agent agent.cpp)
target_include_directories(agent PRIVATE ../cpp)
target_compile_options(agent PRIVATE -O0)
target_link_libraries(agent PRIVATE ingot_settings ingot::runtime_static)

add_executable(core core.cpp)
target_compile_options(core PRIVATE -fno-exceptions -fno-rtti -Oz -flto)
# Without the padding to whole pages, which would hide all growth until it came in steps of 4 KB.
target_link_options(core PRIVATE -Oz -flto LINKER:-z,noseparate-code,-z,norelro)
target_link_libraries(core PRIVATE ingot_settings ingot::runtime_static)

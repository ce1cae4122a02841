# Arm macOS from any host, with the Clang and the system headers in PyPI's ziglang.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

find_program(ZIG_PYTHON python3 REQUIRED)
execute_process(COMMAND ${ZIG_PYTHON} -c "import ziglang; print(ziglang.__path__[0], end='')"
  OUTPUT_VARIABLE zig_folder RESULT_VARIABLE zig_status ERROR_QUIET)
if(NOT zig_status EQUAL 0)
  message(FATAL_ERROR "${ZIG_PYTHON} has no ziglang: use `make macos-zig`, which installs it")
endif()

set(CMAKE_C_COMPILER ${zig_folder}/zig cc -target aarch64-macos.12.0)
set(CMAKE_CXX_COMPILER ${zig_folder}/zig c++ -target aarch64-macos.12.0)
set(CMAKE_CXX_ARCHIVE_CREATE "${zig_folder}/zig ar --format=darwin qcs <TARGET> <OBJECTS>")
set(CMAKE_CXX_ARCHIVE_FINISH "")
set(CMAKE_INSTALL_NAME_TOOL install_name_tool)  # CMake insists on one; an archive does not use it

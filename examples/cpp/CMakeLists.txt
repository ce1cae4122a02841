# With Ingot installed, or its Python environment active:
#   cmake -S examples/cpp -B /tmp/examples && cmake --build /tmp/examples
cmake_minimum_required(VERSION 3.16)
project(ingot_examples CXX)

find_package(ingot REQUIRED)

add_executable(run_model run_model.cpp)
target_link_libraries(run_model PRIVATE ingot::runtime)

add_executable(compile_model compile_model.cpp)
target_link_libraries(compile_model PRIVATE ingot::compiler)

find_path(STB_INCLUDE stb_image.h PATH_SUFFIXES stb)
if(STB_INCLUDE)
  add_executable(detect detect.cpp)
  target_include_directories(detect SYSTEM PRIVATE ${STB_INCLUDE})
  target_link_libraries(detect PRIVATE ingot::runtime)
endif()

cmake_minimum_required(VERSION 3.25)
project(ingot VERSION 0.1.0 LANGUAGES C CXX)

option(INGOT_CUDA "Build the NVIDIA back end, if the CUDA headers are found" ON)
option(INGOT_TESTS "Build the C++ tests" OFF)
set(INGOT_LIBTORCH "" CACHE PATH "A libtorch folder, to build the libtorch integration against")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Components.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
include(cmake/Install.cmake)

if(INGOT_LIBTORCH)
  add_subdirectory(integrations/libtorch)
endif()

if(INGOT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

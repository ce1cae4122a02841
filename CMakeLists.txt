cmake_minimum_required(VERSION 3.25)
project(ingot VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Options.cmake)
include(cmake/Components.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
include(cmake/Install.cmake)

if(INGOT_TOOLS AND INGOT_COMPILER AND INGOT_RUNNERS AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_subdirectory(integrations/triton)
endif()

if(INGOT_JNI)
  add_subdirectory(integrations/android)
endif()

if(INGOT_LIBTORCH)
  add_subdirectory(integrations/libtorch)
endif()

if(INGOT_STATIC AND NOT INGOT_COMPILER AND NOT INGOT_BARE_METAL)
  add_subdirectory(tests/deploy EXCLUDE_FROM_ALL)
endif()

if(INGOT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

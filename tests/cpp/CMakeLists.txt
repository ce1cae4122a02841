# One program for each folder, so that a change relinks little.
set(INSTALL_GTEST OFF)
FetchContent_Declare(googletest
  GIT_REPOSITORY https://github.com/google/googletest GIT_TAG release-1.12.1 GIT_SHALLOW ON
  FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM suites REPLACE "/.*" "")
list(REMOVE_DUPLICATES suites)
if(NOT INGOT_CUDA)
  list(REMOVE_ITEM suites conformance cuda_host gemm)
endif()

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(test_support INTERFACE -O0)
target_link_libraries(test_support INTERFACE ingot_internals GTest::gmock GTest::gtest_main)
if(support_sources)
  add_library(test_helpers STATIC ${support_sources})
  target_link_libraries(test_helpers PUBLIC test_support)
endif()

foreach(suite IN LISTS suites)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(${suite}_test ${sources})
  target_link_libraries(${suite}_test PRIVATE
    $<TARGET_NAME_IF_EXISTS:test_helpers> test_support ingot_cuda_headers)
  add_test(NAME ${suite} COMMAND ${suite}_test)
endforeach()

add_subdirectory(../fuzz fuzz)

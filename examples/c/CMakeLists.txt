# cmake -S examples/c -B /tmp/classify -DCMAKE_PREFIX_PATH=$PWD/dist/smallest
cmake_minimum_required(VERSION 3.16)
project(ingot_classify C)

find_package(ingot REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE ingot::runtime)

if(TARGET ingot::runners)
  add_executable(generate generate.c)
  target_link_libraries(generate PRIVATE ingot::runners)
endif()

if(TARGET ingot::runtime_static)
  add_executable(classify_static classify.c)
  target_link_libraries(classify_static PRIVATE ingot::runtime_static)
endif()

if(TARGET ingot::runners)
  add_executable(transcribe transcribe.c)
  target_link_libraries(transcribe PRIVATE ingot::runners)
endif()

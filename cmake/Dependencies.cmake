# Third-party code, as the targets ingot_<name>. None of it is needed at run time.

find_package(Threads REQUIRED)

# Only fmt/core.h is included widely; compiler/fmt.cpp compiles the rest once.
find_package(fmt REQUIRED)
add_library(ingot_fmt INTERFACE)
target_include_directories(ingot_fmt SYSTEM INTERFACE
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)

find_package(nlohmann_json REQUIRED)
add_library(ingot_json INTERFACE)
target_link_libraries(ingot_json INTERFACE nlohmann_json::nlohmann_json)

foreach(name IN ITEMS highway flatbuffers xxhash cli11 stb)
  add_library(ingot_${name} INTERFACE)
endforeach()
find_program(INGOT_FLATC flatc REQUIRED)
add_library(ingot_zlib INTERFACE)
target_link_libraries(ingot_zlib INTERFACE z)

add_library(ingot_cuda_headers INTERFACE)
if(INGOT_CUDA)
  find_path(INGOT_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
  if(INGOT_CUDA_INCLUDE)
    target_include_directories(ingot_cuda_headers SYSTEM INTERFACE ${INGOT_CUDA_INCLUDE})
  else()
    message(STATUS "No CUDA headers found: Ingot will run on the CPU only")
    set(INGOT_CUDA OFF)
  endif()
endif()

# Third-party code, as the targets ingot_<name>. The system's copy is used if there is one, and
# otherwise a pinned release is fetched. None of it is needed at run time.

include(FetchContent)
find_package(Threads REQUIRED)

# Gets the sources, without adding the project to the build, and sets `folder` to them.
function(ingot_fetch name repository tag folder)
  message(STATUS "${name} is not installed: fetching ${repository} at ${tag}")
  FetchContent_Declare(${name}
    GIT_REPOSITORY https://github.com/${repository} GIT_TAG ${tag} SOURCE_SUBDIR no-such-folder)
  FetchContent_MakeAvailable(${name})
  set(${folder} ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# A library of which only headers are used. `subfolder` is where its repository keeps them.
function(ingot_header_library name header repository tag subfolder)
  find_path(INGOT_${name}_INCLUDE ${header} PATH_SUFFIXES ${name})
  set(include ${INGOT_${name}_INCLUDE})
  if(NOT include)
    ingot_fetch(${name} ${repository} ${tag} sources)
    set(include ${sources}/${subfolder})
  endif()
  add_library(ingot_${name} INTERFACE)
  target_include_directories(ingot_${name} SYSTEM INTERFACE ${include})
endfunction()

# Only fmt/core.h is included widely; compiler/fmt.cpp compiles the rest once.
ingot_header_library(fmt fmt/core.h fmtlib/fmt 9.1.0 include)
ingot_header_library(json nlohmann/json.hpp nlohmann/json v3.11.2 include)
ingot_header_library(highway hwy/highway.h google/highway 1.0.3 .)
ingot_header_library(xxhash xxhash.h Cyan4973/xxHash v0.8.1 .)
ingot_header_library(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.1.2 include)
ingot_header_library(stb stb_image.h nothings/stb 8b5f1f37b5b75829fc72d38e7b5d4bcbf8a26d55 .)

# FlatBuffers' compiler and headers must come from one release.
add_library(ingot_flatbuffers INTERFACE)
find_program(INGOT_FLATC flatc)
find_path(INGOT_flatbuffers_INCLUDE flatbuffers/flatbuffers.h)
if(INGOT_FLATC AND INGOT_flatbuffers_INCLUDE)
  target_include_directories(ingot_flatbuffers SYSTEM INTERFACE ${INGOT_flatbuffers_INCLUDE})
else()
  ingot_fetch(flatbuffers google/flatbuffers v23.5.26 sources)
  set(FLATBUFFERS_BUILD_TESTS OFF CACHE BOOL "")
  set(FLATBUFFERS_INSTALL OFF CACHE BOOL "")
  add_subdirectory(${sources} _deps/flatbuffers EXCLUDE_FROM_ALL)
  target_include_directories(ingot_flatbuffers SYSTEM INTERFACE ${sources}/include)
  set(INGOT_FLATC flatc)
endif()

# Static, so that the libraries load on a machine without it.
set(ZLIB_USE_STATIC_LIBS ON)
find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  add_library(ingot_zlib INTERFACE)
  target_link_libraries(ingot_zlib INTERFACE ZLIB::ZLIB)
else()
  ingot_fetch(zlib madler/zlib v1.3.1 sources)
  set(parts adler32.c crc32.c inffast.c inflate.c inftrees.c zutil.c)
  list(TRANSFORM parts PREPEND ${sources}/)
  add_library(ingot_zlib STATIC ${parts})
  target_include_directories(ingot_zlib SYSTEM PUBLIC ${sources})
endif()

include(${CMAKE_CURRENT_LIST_DIR}/CudaHeaders.cmake)

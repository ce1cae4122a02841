# Third-party code, as the targets ingot_<name>. The system's copy is used if there is one, and
# otherwise a pinned release is fetched. None of it is needed at run time.

include(FetchContent)

# What every library needs from the system.
set(INGOT_SYSTEM_LIBRARIES "")
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(INGOT_SYSTEM_LIBRARIES pthread dl)
elseif(INGOT_BARE_METAL)
  set(INGOT_SYSTEM_LIBRARIES stdc++ m)
endif()

# Gets the sources, without adding the project to the build, and sets `folder` to them.
function(ingot_fetch name repository tag folder)
  message(STATUS "${name} is not installed: fetching ${repository} at ${tag}")
  FetchContent_Declare(${name}
    GIT_REPOSITORY https://github.com/${repository} GIT_TAG ${tag} SOURCE_SUBDIR no-such-folder)
  FetchContent_MakeAvailable(${name})
  set(${folder} ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Adds `folder`, which holds `header`, to a target's include path. Another system's compiler must
# not see the host's own headers beside it, so it gets a folder of links to that library's alone,
# and to any further headers named.
function(ingot_include_library target folder header)
  if((CMAKE_CROSSCOMPILING OR CMAKE_SYSROOT) AND EXISTS ${folder}/stdio.h)
    string(REGEX MATCH "^[^/.]+" stem ${header})
    file(GLOB entries RELATIVE ${folder} ${folder}/${stem} ${folder}/${stem}*.h)
    list(APPEND entries ${ARGN})
    set(links ${PROJECT_BINARY_DIR}/borrowed)
    file(MAKE_DIRECTORY ${links})
    foreach(entry IN LISTS entries)
      file(CREATE_LINK ${folder}/${entry} ${links}/${entry} SYMBOLIC)
    endforeach()
    set(folder ${links})
  endif()
  target_include_directories(${target} SYSTEM INTERFACE ${folder})
endfunction()

# Headers suit every system, so a cross build takes the host's.
set(INGOT_ON_THE_HOST PATHS /usr/local/include /usr/include /opt/homebrew/include
                      NO_CMAKE_FIND_ROOT_PATH)

# A library of which only headers are used. `subfolder` is where its repository keeps them.
function(ingot_header_library name header repository tag subfolder)
  find_path(INGOT_${name}_INCLUDE ${header} PATH_SUFFIXES ${name} ${INGOT_ON_THE_HOST})
  set(include ${INGOT_${name}_INCLUDE})
  if(NOT include)
    ingot_fetch(${name} ${repository} ${tag} sources)
    set(include ${sources}/${subfolder})
  endif()
  add_library(ingot_${name} INTERFACE)
  ingot_include_library(ingot_${name} ${include} ${header})
endfunction()

ingot_header_library(highway hwy/highway.h google/highway 1.0.3 .)
ingot_header_library(xxhash xxhash.h Cyan4973/xxHash v0.8.1 .)
if(INGOT_COMPILER OR INGOT_RUNNERS OR INGOT_TOOLS)
  # Only fmt/core.h is included widely; compiler/fmt.cpp compiles the rest once.
  ingot_header_library(fmt fmt/core.h fmtlib/fmt 9.1.0 include)
  ingot_header_library(json nlohmann/json.hpp nlohmann/json v3.11.2 include)
  ingot_header_library(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.1.2 include)
  ingot_header_library(stb stb_image.h nothings/stb 8b5f1f37b5b75829fc72d38e7b5d4bcbf8a26d55 .)
endif()

# FlatBuffers' compiler and headers must come from one release.
add_library(ingot_flatbuffers INTERFACE)
find_program(INGOT_FLATC flatc NO_CMAKE_FIND_ROOT_PATH)
find_path(INGOT_flatbuffers_INCLUDE flatbuffers/flatbuffers.h ${INGOT_ON_THE_HOST})
if(INGOT_FLATC AND INGOT_flatbuffers_INCLUDE)
  ingot_include_library(ingot_flatbuffers ${INGOT_flatbuffers_INCLUDE} flatbuffers/flatbuffers.h)
elseif(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "A cross build needs the host's flatc. `make doctor` says how to get it.")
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
if(INGOT_COMPILER)
  find_package(ZLIB QUIET)
endif()
if(ZLIB_FOUND)
  add_library(ingot_zlib INTERFACE)
  ingot_include_library(ingot_zlib ${ZLIB_INCLUDE_DIR} zlib.h zconf.h)
  target_link_libraries(ingot_zlib INTERFACE ${ZLIB_LIBRARIES})
elseif(INGOT_COMPILER)
  ingot_fetch(zlib madler/zlib v1.3.1 sources)
  set(parts adler32.c compress.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c uncompr.c
            zutil.c)
  list(TRANSFORM parts PREPEND ${sources}/)
  add_library(ingot_zlib STATIC ${parts})
  target_include_directories(ingot_zlib SYSTEM PUBLIC ${sources})
endif()

include(${CMAKE_CURRENT_LIST_DIR}/CudaHeaders.cmake)

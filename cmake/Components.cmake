# How the parts of Ingot are compiled. Each is an object library, and src/CMakeLists.txt links them.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT DEFINED CMAKE_POSITION_INDEPENDENT_CODE)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(INGOT_CCACHE ccache)
if(INGOT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let checkouts in different folders share the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${INGOT_CCACHE})
endif()

add_library(ingot_settings INTERFACE)
target_include_directories(ingot_settings INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_BINARY_DIR}/generated)
target_compile_options(ingot_settings INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
  -ffunction-sections -fdata-sections)
if(INGOT_ONLY_ISA)
  string(TOUPPER INGOT_ONLY_${INGOT_ONLY_ISA} only_isa)
  target_compile_definitions(ingot_settings INTERFACE ${only_isa})
endif()
if(INGOT_BARE_METAL)
  target_compile_definitions(ingot_settings INTERFACE INGOT_BARE_METAL)
  # Flash is scarce, so this overrides a component's own choice.
  target_compile_options(ingot_settings INTERFACE $<$<CONFIG:MinSizeRel>:-Os>)
endif()

if(APPLE)
  set(INGOT_DROP_UNUSED LINKER:-dead_strip)
else()
  set(INGOT_DROP_UNUSED LINKER:--gc-sections)
endif()

# ingot_component(<name> RUNTIME|COMPILER|RUNNER <glob>...)
#
# A RUNTIME component has no exceptions or RTTI and goes into both libraries. A COMPILER component
# goes into the full library only; its speed hardly matters, so it is optimised for build time. A
# RUNNER component stands on the runtime's public interface alone. A component whose kind is turned
# off is left out of the build. On bare metal, bare/x.cpp takes the place of x.cpp.
function(ingot_component name kind)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  if(NOT sources)
    return()
  endif()
  if(INGOT_BARE_METAL)
    ingot_use_bare_twins(sources)
  endif()
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE ingot_settings)
  if(kind STREQUAL "RUNTIME")
    target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti $<$<CONFIG:Release>:-O2>)
  elseif(kind STREQUAL "RUNNER")
    target_compile_options(${name} PRIVATE -fno-rtti $<$<CONFIG:Release>:-O2>)
    target_link_libraries(${name} PRIVATE ingot_fmt)
  else()
    target_compile_options(${name} PRIVATE -fno-rtti $<$<CONFIG:Release>:-O1>)
    target_link_libraries(${name} PRIVATE ingot_fmt)
  endif()
  if((kind STREQUAL "COMPILER" AND NOT INGOT_COMPILER) OR
     (kind STREQUAL "RUNNER" AND NOT INGOT_RUNNERS))
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  else()
    set_property(GLOBAL APPEND PROPERTY INGOT_${kind}_COMPONENTS ${name})
  endif()
endfunction()

function(ingot_use_bare_twins list)
  set(chosen "")
  foreach(source IN LISTS ${list})
    string(REGEX REPLACE "/([^/]+)$" "/bare/\\1" twin ${source})
    if(EXISTS ${twin})
      set(source ${twin})
    endif()
    list(APPEND chosen ${source})
  endforeach()
  set(${list} ${chosen} PARENT_SCOPE)
endfunction()

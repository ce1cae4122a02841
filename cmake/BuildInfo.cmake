# Generates ingot_build_info(), which gives the compiler, the target and every option as JSON.

function(ingot_add_json_member name text)
  string(REGEX REPLACE "[\\\\\"]" "\\\\\\0" text "${text}")
  string(JSON info SET "${info}" ${name} "\"${text}\"")
  set(info "${info}" PARENT_SCOPE)
endfunction()

block()
  set(info "{}")
  ingot_add_json_member(version ${PROJECT_VERSION})
  ingot_add_json_member(build_type ${CMAKE_BUILD_TYPE})
  ingot_add_json_member(toolchain "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  ingot_add_json_member(system "${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}")

  get_property(options GLOBAL PROPERTY INGOT_OPTIONS)
  foreach(option IN LISTS options)
    string(REGEX REPLACE "^INGOT_" "" name ${option})
    string(TOLOWER ${name} name)
    get_property(type CACHE ${option} PROPERTY TYPE)
    if(type STREQUAL STRING AND NOT option STREQUAL "INGOT_CUDA")
      ingot_add_json_member(${name} "${${option}}")
    elseif(${option})
      string(JSON info SET "${info}" ${name} true)
    else()
      string(JSON info SET "${info}" ${name} false)
    endif()
  endforeach()

  set(source ${PROJECT_BINARY_DIR}/generated/build_info.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "ingot/build_info.h"

const char* ingot_build_info(void) {
  return R"json(@info@)json";
}
]])
  target_sources(ingot_base PRIVATE ${source})
endblock()

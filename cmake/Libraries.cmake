# The two libraries: the lean runtime, and the full one that also compiles.

get_property(runtime_components GLOBAL PROPERTY INGOT_RUNTIME_COMPONENTS)
get_property(compiler_components GLOBAL PROPERTY INGOT_COMPILER_COMPONENTS)
get_property(runner_components GLOBAL PROPERTY INGOT_RUNNER_COMPONENTS)
list(APPEND compiler_components ${runner_components})

add_library(ingot_runtime SHARED ${PROJECT_SOURCE_DIR}/src/runtime/lean/no_rebuild.cpp)
target_link_libraries(ingot_runtime PRIVATE ingot_settings ${runtime_components})

add_library(ingot_compiler SHARED)
target_link_libraries(ingot_compiler PRIVATE ${runtime_components} ${compiler_components})

# The full library with its internals in reach, for the program and the tests.
add_library(ingot_internals STATIC EXCLUDE_FROM_ALL)
target_link_libraries(ingot_internals PRIVATE ${runtime_components} ${compiler_components})
target_link_libraries(ingot_internals INTERFACE ingot_settings ingot_fmt)

foreach(library IN ITEMS ingot_runtime ingot_compiler ingot_internals)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
foreach(name IN ITEMS runtime compiler)
  add_library(ingot::${name} ALIAS ingot_${name})
  set_target_properties(ingot_${name} PROPERTIES EXPORT_NAME ${name} LINK_DEPENDS ${exports})
  # A wheel cannot hold the symbolic links that go with a numbered name.
  if(NOT SKBUILD)
    set_target_properties(ingot_${name} PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})
  endif()
  target_compile_features(ingot_${name} INTERFACE cxx_std_17)
  target_include_directories(ingot_${name} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_options(ingot_${name} PRIVATE
    LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--no-undefined)
endforeach()

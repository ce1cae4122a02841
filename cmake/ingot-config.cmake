# find_package(ingot) gives ingot::runtime, ingot::runners and ingot::compiler, each of which holds
# those before it, and the same with the suffix _static: as many of them as were built.
include("${CMAKE_CURRENT_LIST_DIR}/ingot-targets.cmake")

foreach(ingot_name IN ITEMS runtime runners compiler)
  if(TARGET ingot::${ingot_name}_static AND NOT TARGET ingot::${ingot_name})
    add_library(ingot::${ingot_name} INTERFACE IMPORTED)
    target_link_libraries(ingot::${ingot_name} INTERFACE ingot::${ingot_name}_static)
  endif()
endforeach()

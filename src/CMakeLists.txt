ingot_component(ingot_base RUNTIME base/*.cpp)

foreach(part IN ITEMS format runtime compiler backends/cpu backends/cuda)
  add_subdirectory(${part})
endforeach()

include(${PROJECT_SOURCE_DIR}/cmake/Libraries.cmake)
add_subdirectory(cli)

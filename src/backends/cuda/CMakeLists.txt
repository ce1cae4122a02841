if(NOT INGOT_CUDA)
  return()
endif()

ingot_component(ingot_cuda_run RUNTIME run/*.cpp run/*/*.cpp)
ingot_component(ingot_cuda_compile COMPILER compile/*.cpp compile/*/*.cpp)
target_link_libraries(ingot_cuda_run PRIVATE ingot_cuda_headers)
target_link_libraries(ingot_cuda_compile PRIVATE ingot_cuda_headers)

# NVRTC gets the kernels' text from the library itself.
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*.cuh kernels/*/*.cuh)
set(embedded ${PROJECT_BINARY_DIR}/generated/backends/cuda/kernel_files.inc)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR}/kernels "-DFILES=${kernel_files}"
          -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedKernels.cmake
  DEPENDS ${kernel_files} EmbedKernels.cmake
  COMMENT "Embedding the GPU kernels"
  VERBATIM)
target_sources(ingot_cuda_compile PRIVATE ${embedded})

# libingot_torch: the only part of Ingot that links libtorch. INGOT_LIBTORCH names a folder with
# libtorch's include/ and lib/, such as the `torch` folder of the PyTorch wheel.

# find_package(Torch) would demand a CUDA compiler, which nothing here needs.
add_library(ingot_libtorch INTERFACE)
target_include_directories(ingot_libtorch SYSTEM INTERFACE ${INGOT_LIBTORCH}/include)
foreach(name IN ITEMS c10 torch_cpu)
  find_library(INGOT_LIBTORCH_${name} ${name} PATHS ${INGOT_LIBTORCH}/lib NO_DEFAULT_PATH REQUIRED)
  target_link_libraries(ingot_libtorch INTERFACE ${INGOT_LIBTORCH_${name}})
endforeach()

add_library(ingot_torch SHARED compile.cpp engine.cpp handler.cpp recorder.cpp tensors.cpp)
add_library(ingot::torch ALIAS ingot_torch)
target_include_directories(ingot_torch PUBLIC include ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ingot_torch PUBLIC ingot_compiler ingot_libtorch PRIVATE ingot_json)
target_compile_options(ingot_torch PRIVATE -Wall -Wextra $<$<CONFIG:Release>:-O1>)
# A program that only calls torch::jit::load names nothing of ours, yet needs the engine's class.
target_link_options(ingot_torch INTERFACE LINKER:--no-as-needed)
# Parsing libtorch's headers is most of the work, so it is done once.
set_target_properties(ingot_torch PROPERTIES UNITY_BUILD ON)

add_executable(ingot_torch_example example.cpp)
target_link_libraries(ingot_torch_example PRIVATE ingot::torch)
target_compile_options(ingot_torch_example PRIVATE -O0)

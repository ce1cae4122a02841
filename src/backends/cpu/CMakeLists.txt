ingot_component(ingot_cpu_compile COMPILER compile/*.cpp)
ingot_component(ingot_cpu_run RUNTIME run/*.cpp run/kernels/*.cpp run/fast/*.cpp run/integer/*.cpp
  run/decode/*.cpp)
include(${PROJECT_SOURCE_DIR}/cmake/SelectKernels.cmake)
ingot_select_kernels(run/kernel_table.cpp)

# Compiles the Highway sources for one instruction set, in the namespace ingot::cpu::<isa>.
#
# The linker keeps one copy of an inline function for every caller, so these sources must not emit
# one from outside that namespace. tests/python/test_cpu_objects.py checks that they do not.
function(ingot_cpu_instruction_set isa)
  if(is_x86 AND INGOT_ONLY_ISA AND NOT INGOT_ONLY_ISA STREQUAL isa)
    return()
  endif()
  ingot_component(ingot_cpu_${isa} RUNTIME run/simd/*.cpp run/fast/simd/*.cpp run/integer/simd/*.cpp
    run/decode/simd/*.cpp)
  target_link_libraries(ingot_cpu_${isa} PRIVATE ingot_highway)
  target_compile_definitions(ingot_cpu_${isa} PRIVATE
    INGOT_ISA=${isa} HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)
  target_compile_options(ingot_cpu_${isa} PRIVATE ${ARGN} -fno-math-errno -ffp-contract=off)
  # These loops keep their sums in registers only if they are unrolled.
  target_compile_options(ingot_cpu_${isa} PRIVATE $<$<CONFIG:MinSizeRel>:-O2>)
endfunction()

# Unless asked, GCC leaves independent chains of instructions one after the other on x86.
set_source_files_properties(run/simd/tile_functions.cpp run/simd/normalize.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>")

string(REGEX MATCH "x86_64|AMD64" is_x86 "${CMAKE_SYSTEM_PROCESSOR}")
if(is_x86)
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2)
  ingot_cpu_instruction_set(portable -msse4.2)
  ingot_cpu_instruction_set(avx2 ${avx2_flags})
  ingot_cpu_instruction_set(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Highway 1.0 marks its functions as needing this, though none that Ingot calls uses it.
  ingot_cpu_instruction_set(portable -march=armv8-a+crypto)
else()
  ingot_cpu_instruction_set(portable)
endif()

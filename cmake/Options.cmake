# Every option of the build. docs/building.md explains them, and ingot_build_info() reports them.

# ingot_option(<name> BOOL|STRING|PATH <default> <help>)
function(ingot_option name type default help)
  set(${name} "${default}" CACHE ${type} "${help}")
  set_property(GLOBAL APPEND PROPERTY INGOT_OPTIONS ${name})
endfunction()

ingot_option(INGOT_COMPILER BOOL ON "Build the compiler, and not only the runtime")
ingot_option(INGOT_RUNNERS BOOL ON "Build the runners for text, speech and images")
ingot_option(INGOT_TOOLS BOOL ON "Build the programs")
ingot_option(INGOT_TESTS BOOL OFF "Build the C++ tests")
ingot_option(INGOT_SHARED BOOL ON "Build shared libraries")
ingot_option(INGOT_STATIC BOOL ON "Build static libraries")
ingot_option(INGOT_CUDA STRING AUTO "The NVIDIA back end: ON, OFF, or AUTO if its headers are found")
ingot_option(INGOT_CUDA_ARCHITECTURES STRING ""
  "What a GPU model is compiled for where there is no GPU and no target is named, such as 80;90")
ingot_option(INGOT_QUANTIZED BOOL ON "Link the quantised CPU kernels")
ingot_option(INGOT_MODELS STRING "" "Link only the CPU kernels that these .ingot files use")
ingot_option(INGOT_KERNELS STRING "" "Link only these CPU kernels, and those of INGOT_MODELS")
ingot_option(INGOT_ONLY_ISA STRING "" "On x86-64, keep one instruction set: portable, avx2 or avx512")
ingot_option(INGOT_SANITIZE STRING "" "Sanitizers, such as address,undefined or thread")
ingot_option(INGOT_JNI BOOL OFF "Build the JNI library, for Android or a desktop JVM")
ingot_option(INGOT_LIBTORCH PATH "" "A libtorch folder, to build the libtorch integration against")

# No operating system: no files, threads or clock.
string(COMPARE EQUAL "${CMAKE_SYSTEM_NAME}" Generic INGOT_BARE_METAL)

if(INGOT_TOOLS AND NOT INGOT_RUNNERS)
  message(STATUS "The programs need the runners, so they are left out too")
  set(INGOT_TOOLS OFF)
endif()

foreach(option IN ITEMS INGOT_TESTS INGOT_LIBTORCH)
  if(${option} AND NOT INGOT_COMPILER)
    message(FATAL_ERROR "${option} needs the compiler: add -DINGOT_COMPILER=ON")
  endif()
endforeach()
if(INGOT_COMPILER AND (INGOT_MODELS OR INGOT_KERNELS))
  message(FATAL_ERROR "The compiler folds constants with every kernel, so a selective build needs "
                      "-DINGOT_COMPILER=OFF")
endif()
if(NOT INGOT_SHARED AND NOT INGOT_STATIC)
  message(FATAL_ERROR "Nothing to build: turn INGOT_SHARED or INGOT_STATIC on")
endif()
if(NOT INGOT_ONLY_ISA MATCHES "^(portable|avx2|avx512)?$")
  message(FATAL_ERROR "INGOT_ONLY_ISA should be portable, avx2 or avx512, but is ${INGOT_ONLY_ISA}")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "Ingot needs GCC 12 or later, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}. `make doctor` says how to get one.")
endif()

if(INGOT_SANITIZE)
  add_compile_options(-fsanitize=${INGOT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${INGOT_SANITIZE})
  add_compile_definitions(HWY_IS_DEBUG_BUILD=0)  # its assertions need its library
endif()

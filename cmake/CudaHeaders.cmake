# The NVIDIA back end needs only headers to build: a toolkit's, or those in NVIDIA's Python packages.
# From here on INGOT_CUDA is ON or OFF.

add_library(ingot_cuda_headers INTERFACE)
if(NOT INGOT_CUDA)
  return()
endif()

find_program(Python_EXECUTABLE python3)
set(from_python "")
if(Python_EXECUTABLE)
  cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
  file(GLOB from_python "${python_folder}/../lib/python3*/site-packages/nvidia/*")
endif()

set(folders "")
foreach(header IN ITEMS cuda.h nvrtc.h cublasLt.h cudnn.h crt/host_defines.h nv/target)
  string(MAKE_C_IDENTIFIER INGOT_CUDA_${header} variable)
  find_path(${variable} ${header}
    HINTS ENV CUDA_HOME /usr/local/cuda PATHS ${from_python} PATH_SUFFIXES include include/cccl
    NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ${variable})
    if(NOT INGOT_CUDA STREQUAL AUTO)
      message(FATAL_ERROR "The CUDA header ${header} was not found. `make doctor` says how to get "
                          "it, and -DINGOT_CUDA=OFF builds for the CPU only.")
    endif()
    message(WARNING "The CUDA header ${header} was not found: Ingot will run on the CPU only")
    set(INGOT_CUDA OFF)
    return()
  endif()
  list(APPEND folders ${${variable}})
endforeach()
set(INGOT_CUDA ON)
list(REMOVE_DUPLICATES folders)
target_include_directories(ingot_cuda_headers SYSTEM INTERFACE ${folders})

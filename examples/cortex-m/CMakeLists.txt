# Firmware for QEMU's mps2-an386 board, a Cortex-M4. docs/platforms.md has the commands.
cmake_minimum_required(VERSION 3.25)
project(ingot_firmware C ASM)

set(MODEL "" CACHE FILEPATH "The .ingot file to put in flash")
set(INPUT "" CACHE FILEPATH "Its input, as raw float32")
if(NOT EXISTS "${MODEL}" OR NOT EXISTS "${INPUT}")
  message(FATAL_ERROR "Give -DMODEL=model.ingot and -DINPUT=input.f32")
endif()

find_package(ingot REQUIRED)

add_executable(firmware main.c startup.c files.S)
set_source_files_properties(files.S PROPERTIES
  COMPILE_DEFINITIONS "MODEL=\"${MODEL}\";INPUT=\"${INPUT}\"" OBJECT_DEPENDS "${MODEL};${INPUT}")
target_link_libraries(firmware PRIVATE ingot::runtime)
# rdimon sends standard output to the debugger, which here is QEMU.
target_link_options(firmware PRIVATE
  -T${CMAKE_CURRENT_SOURCE_DIR}/board.ld -nostartfiles --specs=rdimon.specs)

# One program for each parser. fuzz.py builds them with libFuzzer; any other build makes programs
# that replay their seeds.
option(INGOT_LIBFUZZER "Link the fuzz targets with libFuzzer" OFF)

add_library(fuzz_support OBJECT mutate_json.cpp)
if(INGOT_LIBFUZZER)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
  # The front end spends its time in reading JSON. Optimising the rest would double the build's.
  get_target_property(seldom_run ingot_frontend SOURCES)
  list(FILTER seldom_run EXCLUDE REGEX "program_json")
  set_source_files_properties(${seldom_run} TARGET_DIRECTORY ingot_frontend
    PROPERTIES COMPILE_OPTIONS -O0)
  # The vector loops parse nothing, and are quick only with ASan alone.
  target_compile_options(ingot_cpu_avx2 PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
else()
  target_sources(fuzz_support PRIVATE replay.cpp)
endif()

# Instrumented code is slow to compile, so under libFuzzer a target has only the components named.
function(ingot_fuzz_target name)
  cmake_parse_arguments(PARSE_ARGV 1 with "" "" "COMPONENTS;SOURCES")
  list(TRANSFORM with_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_executable(fuzz_${name} ${name}.cpp)
  target_compile_options(fuzz_${name} PRIVATE -fno-rtti)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support ingot_settings ingot_fmt ingot_schemas
    ingot_json ingot_stb ingot_xxhash ingot_zlib ${INGOT_SYSTEM_LIBRARIES})
  target_link_options(fuzz_${name} PRIVATE LINKER:--gc-sections)
  if(INGOT_LIBFUZZER)
    list(TRANSFORM with_COMPONENTS PREPEND ingot_)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_fmt ingot_base ${with_COMPONENTS})
  else()
    list(FILTER with_SOURCES INCLUDE REGEX "/src/cli/")
    target_link_libraries(fuzz_${name} PRIVATE ingot_internals)
  endif()
  target_sources(fuzz_${name} PRIVATE ${with_SOURCES})
endfunction()

add_library(fuzz_fmt OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/src/compiler/fmt.cpp)
target_link_libraries(fuzz_fmt PRIVATE ingot_fmt)

ingot_fuzz_target(npy SOURCES cli/npy.cpp cli/numbers.cpp cli/text.cpp runtime/file.cpp)
ingot_fuzz_target(sizes COMPONENTS ir
  SOURCES compiler/frontend/guard_code.cpp compiler/frontend/guard_expression.cpp
          compiler/frontend/size_math.cpp
          compiler/frontend/symbols.cpp compiler/frontend/sympy.cpp compiler/frontend/source_names.cpp)
ingot_fuzz_target(pt2 COMPONENTS ir frontend SOURCES compiler/passes/literals.cpp)
ingot_fuzz_target(recipe COMPONENTS ir frontend
  SOURCES compiler/api/recipe_reader.cpp compiler/passes/literals.cpp)
ingot_fuzz_target(caches COMPONENTS format
  SOURCES compiler/cache/disk_cache.cpp compiler/cache/tactic_log.cpp runtime/file.cpp
          compiler/quantize/calibration_file.cpp compiler/frontend/json_text.cpp)
file(GLOB tokenizer_parts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
  ${PROJECT_SOURCE_DIR}/src/tasks/text/tokenizer/*.cpp)
ingot_fuzz_target(tokenizer
  SOURCES tasks/text/tokenizer.cpp ${tokenizer_parts} tasks/common/json.cpp)
target_link_libraries(fuzz_tokenizer PRIVATE ingot_pcre2 ingot_utf8proc)
ingot_fuzz_target(media
  SOURCES tasks/audio/byte_stream.cpp tasks/audio/converter.cpp tasks/audio/pcm.cpp tasks/audio/reader.cpp
          tasks/audio/sndfile.cpp tasks/vision/image.cpp tasks/vision/image_file.cpp
          tasks/vision/jpeg.cpp)
ingot_fuzz_target(file COMPONENTS format core cpu_run cpu_avx2 ir
  SOURCES compiler/plan/graph_reader.cpp runtime/lean/no_rebuild.cpp)

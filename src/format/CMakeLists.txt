set(generated ${PROJECT_BINARY_DIR}/generated/format)
foreach(schema IN ITEMS metadata graph recipe)
  add_custom_command(
    OUTPUT ${generated}/${schema}_generated.h
    COMMAND ${INGOT_FLATC} --cpp --scoped-enums -o ${generated}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.fbs
    DEPENDS ${schema}.fbs
    COMMENT "Generating ${schema}_generated.h")
endforeach()
add_custom_target(ingot_generate_schemas
  DEPENDS ${generated}/metadata_generated.h ${generated}/graph_generated.h
          ${generated}/recipe_generated.h)

# For the components that read or write the format.
add_library(ingot_schemas INTERFACE)
add_dependencies(ingot_schemas ingot_generate_schemas)
target_link_libraries(ingot_schemas INTERFACE ingot_flatbuffers)
# FlatBuffers asserts by default, and the library never aborts its host.
target_compile_definitions(ingot_schemas INTERFACE NDEBUG INGOT_VERSION="${PROJECT_VERSION}")

ingot_component(ingot_format RUNTIME *.cpp)
target_link_libraries(ingot_format PRIVATE ingot_schemas ingot_xxhash)

ingot_component(ingot_quantize COMPILER *.cpp)
target_link_libraries(ingot_quantize PRIVATE ingot_json)
# These visit every weight of a model.
set_source_files_properties(group_rounding.cpp row_rounding.cpp weight_set.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

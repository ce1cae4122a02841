ingot_component(ingot_plan COMPILER *.cpp)
target_link_libraries(ingot_plan PRIVATE ingot_schemas)
